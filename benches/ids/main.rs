//! What minting and decoding cost beside the alternatives. docs/performance.md explains each part.

mod calls;
mod footprint;
mod inserts;
mod peers;

use shardid_benches::{interleaved, run_parts, seconds, server};
use shardid_harness::Connection;

const ROWS: u32 = 300_000;
const ROUNDS: usize = 21;

fn main() {
    let server = peers::preload(server()).start();
    let mut db = server.connect();
    // The procedure must commit, so it runs alone.
    db.run("CALL shardid.create_shards(8192)");
    db.run("CREATE SEQUENCE plain");
    let peers = peers::install(&mut db);
    db.run("CHECKPOINT");

    // First, while no shard is ahead of the clock. Each part keeps to shards of its own.
    let parts: [(&str, &dyn Fn()); 9] = [
        ("sustained_rate", &|| footprint::sustained_rate(&server)),
        ("wal", &|| footprint::wal(&server)),
        ("bulk", &|| inserts::bulk(&server)),
        ("one_row", &|| inserts::one_row(&server)),
        ("memory", &|| footprint::memory(&server)),
        ("one_connection", &|| calls::one_connection(&server, &peers)),
        ("two_connections", &|| calls::two_connections(&server)),
        ("rotating", &|| calls::rotating(&server)),
        ("decoding", &|| calls::decoding(&server)),
    ];
    run_parts(&parts);
}

/// A connection that is never paced, to show what the call itself costs.
fn unpaced(server: &shardid_harness::Server) -> Connection {
    let mut db = server.connect();
    // With enough memory, generate_series does not spill its rows to disk.
    db.run("SET shardid.max_lead = '1h'; SET work_mem = '64MB'");
    db
}

fn count_over_series(expression: &str) -> String {
    format!("SELECT count({expression}) FROM generate_series(1, {ROWS}) AS n")
}

/// The median time of each statement, in nanoseconds for each of `rows` rows.
fn nanoseconds_per_row(db: &mut Connection, rows: u32, statements: &[String]) -> Vec<f64> {
    interleaved(ROUNDS, statements, |sql| seconds(|| db.run(sql)) * 1e9 / f64::from(rows))
}
