//! Minting and administration on a healthy server, from several connections.

mod catalog;
mod concurrency;
mod creation;
mod doctor;
mod encodings;
mod first_cluster;
mod interface;
mod lastval;
mod manual;
mod rewinds;
mod rights;
mod trusted;

use shardid_harness::{Edition, TestDatabase};

fn database_with_shard_5() -> TestDatabase {
    with_shard_5(Edition::Extension)
}

fn with_shard_5(edition: Edition) -> TestDatabase {
    let database = TestDatabase::with(edition);
    database.connect().run("SELECT shardid.create_shard(5)");
    database
}

/// A statement that puts a sequence an hour ahead, so that the clock cannot hide a lost tick.
fn push_ahead(sequence: &str) -> String {
    format!("SELECT setval('{sequence}', id_floor(now() + '1 hour') >> 13)")
}
