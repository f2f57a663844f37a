//! A connection keeps the library that it loaded, and release 0.1.0's does not skip spent IDs.

use shardid_core::id::Shard;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::plan;

/// Raises if another connection to this database has loaded another file than ours.
pub fn require_one(shard: Shard) {
    const OTHERS: &str = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()";
    let own = inode_in("self");
    let stale: Vec<String> = plan::query::<i64>(OTHERS, &[])
        .iter()
        .map(i64::to_string)
        .filter(|pid| inode_in(pid).is_some_and(|inode| Some(inode) != own))
        .collect();
    if !stale.is_empty() {
        Error::new(
            WRONG_STATE,
            format!("cannot rewind shard {shard}: some connections run an older build of shardid"),
        )
        .detail("They might mint the spent IDs again.")
        .hint(format!(
            "End them first: SELECT pg_terminate_backend(unnest(ARRAY[{}]));",
            stale.join(", ")
        ))
        .raise();
    }
}

/// That of the library which a process has mapped.
fn inode_in(process: &str) -> Option<String> {
    let maps = std::fs::read(format!("/proc/{process}/maps")).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let mapping = maps.lines().find(|line| line.contains("/shardid.so"))?;
    mapping.split_whitespace().nth(4).map(String::from)
}
