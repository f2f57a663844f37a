//! Minting and administration on a healthy server, from several connections.

mod catalog;
mod concurrency;
mod creation;
mod doctor;
mod interface;
mod manual;
mod rights;

use shardid_harness::Server;

fn server_with_shard_5() -> Server {
    let server = Server::start();
    server.connect().run("SELECT shardid.create_shard(5)");
    server
}

/// A statement that puts a sequence an hour ahead, so that the clock cannot hide a lost tick.
fn push_ahead(sequence: &str) -> String {
    format!("SELECT setval('{sequence}', id_floor(now() + '1 hour') >> 13)")
}

const SOMEONE_IS_BLOCKED: &str = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)";
