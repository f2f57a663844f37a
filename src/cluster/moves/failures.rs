//! Noticing that replication fails. Left alone it would retry for ever, and tell only its log.

use std::time::Duration;

use shardid_pg::subtransaction::attempt;
use shardid_pg::wait;

use super::endpoints::Endpoint;
use super::group::Group;
use super::{subscription, waits};

/// Raises unless a lost slot is the cause, from which the move recovers by starting again.
pub fn raise(group: &Group, source: &Endpoint, target: &Endpoint) {
    if !has_lost_a_slot(group, source, target) {
        let server = &target.name;
        let detail = match logged_cause(target) {
            Some(cause) => format!("The log of server \"{server}\" has: {cause}"),
            None => format!("The log of server \"{server}\" has the cause."),
        };
        group.refusal("replication fails").detail(detail).hint(group.mending_hint()).raise();
    }
}

/// The error of the last replication worker that failed, if the server knows where its log is.
fn logged_cause(target: &Endpoint) -> Option<String> {
    const TAIL: &str = "
        SELECT encode(pg_read_binary_file(file, greatest(size - 65536, 0), 65536), 'escape')
        FROM pg_current_logfile('stderr') AS file, pg_stat_file(file) WHERE file IS NOT NULL";
    let log: String = attempt(|| target.rows(TAIL, &[])).ok()?.pop()?;
    let mut lines = log.lines().rev();
    let exit = lines.find(|it| it.contains("logical replication") && it.contains("exit code 1"))?;
    let pid = exit.split_once("(PID ")?.1.split_once(')')?.0;
    let error = lines.filter_map(|it| it.split_once("ERROR:")).find(|it| it.0.contains(pid))?;
    Some(error.1.trim().into())
}

/// Whether no worker gets anywhere, though each has had two turns to start. This is all that
/// PostgreSQL 14 shows of a failure, and all that any shows of a lack of worker processes.
pub fn has_stalled(group: &Group, target: &Endpoint, mut is_done: impl FnMut() -> bool) -> bool {
    const RETRY_MS: &str =
        "SELECT setting::bigint FROM pg_settings WHERE name = 'wal_retrieve_retry_interval'";
    let retry = Duration::from_millis(target.row::<i64>(RETRY_MS, &[]).unsigned_abs());
    let before = subscription::tables_copied(target, group);
    !wait::poll(Some(2 * retry + Duration::from_secs(10)), || {
        subscription::has_steady_worker(target, group)
            || subscription::tables_copied(target, group) != before
            || is_done()
    })
}

/// Replication never recovers from that. The source loses its slots in a failover or to
/// `max_slot_wal_keep_size`, and a target that crashes as it finishes a table may have dropped
/// that table's slot too early.
pub fn has_lost_a_slot(group: &Group, source: &Endpoint, target: &Endpoint) -> bool {
    const PRESENT: &str =
        "SELECT slot_name FROM pg_replication_slots WHERE wal_status IS DISTINCT FROM 'lost'";
    !wait::poll(Some(waits::STEP), || {
        let present: Vec<String> = source.rows(PRESENT, &[]);
        subscription::slots_needed(target, group).iter().all(|slot| present.contains(slot))
    })
}
