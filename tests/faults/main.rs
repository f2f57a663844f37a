//! The promise under faults: an ID that a committed transaction minted is never issued
//! again, and each shard's IDs only rise.

mod causality;
mod clocks;
mod crashes;
mod dumps;
mod jumps;
mod pooling;
mod rewinds;
mod standbys;
mod torture;

use shardid_harness::{Builder, Server};

/// Where tests freeze the clock.
const T: &str = "2030-01-01 00:00:00";

/// A server with a movable clock and shard 5, in which `shard_0005.t` takes IDs.
fn start(builder: Builder) -> Server {
    let server = builder.fake_clock().start();
    server.connect().run("SELECT shardid.create_shard(5); CREATE TABLE shard_0005.t (id bigint PRIMARY KEY DEFAULT shard_0005.next_id(), n integer)");
    server
}

fn insert(rows: u32) -> String {
    format!("INSERT INTO shard_0005.t (n) SELECT generate_series(1, {rows})")
}

#[track_caller]
fn assert_mints_above_the_table(db: &mut shardid_harness::Connection) {
    assert!(db.value::<bool>("SELECT shard_0005.next_id() > max(id) FROM shard_0005.t"));
}
