//! A shard's spent ranges go wherever its generator goes, and get there first.

use shardid_core::id::Shard;
use shardid_pg::error::{Error, WRONG_STATE};

use crate::catalog::spent::SpentRange;
use crate::cluster::rpc::Connection;

/// The copy is complete if `source` has stopped minting for the shards, since that stops rewinds too.
pub fn copy_spent_ranges(shards: &[Shard], source: &Connection, target: &Connection) {
    let ranges = ranges_to_copy(shards, source, target);
    if !ranges.is_empty() {
        let inserts: Vec<String> = ranges.into_iter().map(SpentRange::insert_statement).collect();
        target.run(&inserts.join("; "));
    }
}

/// Raises if there are some and the target cannot keep them.
fn ranges_to_copy(shards: &[Shard], source: &Connection, target: &Connection) -> Vec<SpentRange> {
    if !keeps_ranges(source) {
        return Vec::new();
    }
    let query = "SELECT shard, first_id, last_id FROM shardid.spent_ranges WHERE shard = ANY ($1)";
    let rows: Vec<(Shard, i64, i64)> = source.rows(query, &[shards.into()]);
    if let Some((shard, ..)) = rows.first().filter(|_| !keeps_ranges(target)) {
        Error::new(
            WRONG_STATE,
            format!("shard {shard} was rewound, and its new server cannot skip its spent IDs"),
        )
        .hint("On that server, run: ALTER EXTENSION shardid UPDATE;")
        .raise();
    }
    let range = |(shard, first_id, last_id)| SpentRange { shard, first_id, last_id };
    rows.into_iter().map(range).collect()
}

/// Release 0.1.0 does not.
fn keeps_ranges(server: &Connection) -> bool {
    server.holds("SELECT to_regclass('shardid.spent_ranges') IS NOT NULL", &[])
}
