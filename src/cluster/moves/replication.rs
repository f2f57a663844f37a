//! Setting up replication, and waiting for it.

use std::time::{Duration, Instant};

use super::gate::Stops;
use super::{Move, Step};
use crate::cluster::node::Node;
use crate::cluster::{foreign, link, patience};
use crate::spi::quote_literal;

/// How long a step waits for the copy before it reports, and lets other administration in.
const STEP: Duration = Duration::from_secs(2);
/// Writers are held only once a change takes less than this to reach the target.
const SHORT_LAG: Duration = Duration::from_millis(100);
/// On a slow link no change is that quick, so a lag that has stopped falling will do.
const LAGS_COMPARED: usize = 5;

pub fn prepare(current: &Move) -> Step {
    let (source, target, name) = (current.at_source(), current.at_target(), &current.name);
    let create_sentinel =
        format!("CREATE TABLE IF NOT EXISTS {} (beat bigint)", current.sentinel());
    if !current.has_sentinel(&target) {
        target.run("BEGIN");
        current.build_copy(&source, &target);
        current.add_gates(&target, Stops::AllButReplication);
        target.run(&format!("{create_sentinel}; COMMIT"));
    }
    if !source.holds(&format!("EXISTS (SELECT FROM pg_publication WHERE pubname = '{name}')")) {
        current.add_gates(&source, Stops::Everyone);
        let tables = current.relations(&source, 'r');
        let tables: String = tables.iter().map(|table| format!(", ONLY {table}")).collect();
        let publish = format!(
            "{create_sentinel}; CREATE PUBLICATION {name} FOR TABLE {}{tables}",
            current.sentinel()
        );
        patience::run(&source, "the shard's tables", &publish);
    }
    // This waits for every open transaction on the source that has written. Ours has not.
    source.value(&format!(
        "SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')
         WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '{name}')"
    ));
    if current.subscription(&target, "oid").is_none() {
        let connection = quote_literal(foreign::connection_string(&current.source));
        let is_forced = current.query("SELECT bool_or(relforcerowsecurity) FROM relations");
        target.value(&format!("shardid.node_subscribe('{name}', {connection}, ({is_forced}))"));
    }
    // Recorded before any can exist, so that they can be dropped even if the target is lost.
    let sync_slots =
        "format('pg\\_%s\\_sync\\_%%\\_%s', oid, (pg_control_system()).system_identifier)";
    current.note("sync_slots", current.subscription(&target, sync_slots).as_deref());
    current.report("replication is set up");
    Step::Copying
}

pub fn copy(current: &Move) -> Step {
    let (source, target, name) = (current.at_source(), current.at_target(), &current.name);
    if current.subscription(&target, "subenabled").as_deref() != Some("true") {
        target.run(&format!("ALTER SUBSCRIPTION {name} ENABLE"));
    }
    let is_copied = || {
        // A table counts as ready only once a later change has passed.
        current.send_sentinel(&source);
        current.is_copied(&target)
    };
    if current.watch(&source, &target, is_copied) {
        // That is committed asynchronously, and any later commit flushes it.
        target.run(&format!("COMMENT ON TABLE {} IS 'Copied'", current.sentinel()));
        current.report("copied");
        return Step::Verifying;
    }
    let rows = target.value(&current.query(
        "SELECT coalesce(sum(tuples_processed), 0) FROM pg_stat_progress_copy JOIN relations ON oid = relid",
    ));
    let (ready, all) = current.tables_copied(&target);
    current.report(&format!(
        "{ready} of {all} tables are copied, and {} rows of the others",
        rows.unwrap_or_default()
    ));
    Step::Copying
}

/// Replication never recovers from that. The source loses its slots in a failover or to
/// `max_slot_wal_keep_size`, and a target that crashes as it finishes a table may have dropped
/// that table's slot too early.
pub fn has_lost_a_slot(current: &Move, source: &Node, target: &Node) -> bool {
    let name = &current.name;
    let needed = format!(
        "SELECT format('pg_%s_sync_%s_%s', srsubid, srrelid, (pg_control_system()).system_identifier) AS item
         FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid WHERE subname = '{name}' AND srsubstate = 'f'
         UNION ALL SELECT '{name}'"
    );
    !poll(STEP, || {
        let present = source.items("SELECT slot_name AS item FROM pg_replication_slots WHERE wal_status IS DISTINCT FROM 'lost'");
        target.items(&needed).iter().all(|slot| present.contains(slot))
    })
}

/// Polls until `holds` does, for at most this long.
fn poll(longest: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() > longest {
            return false;
        }
        link::nap(start);
    }
    true
}

impl Move {
    /// The value of an expression over the move's row `s` of `pg_subscription`.
    pub(super) fn subscription(&self, target: &Node, expression: &str) -> Option<String> {
        target.value(&format!(
            "SELECT ({expression}) FROM pg_subscription s WHERE subname = '{}'",
            self.name
        ))
    }

    /// How many tables follow the source's changes, and how many there are.
    fn tables_copied(&self, target: &Node) -> (i64, i64) {
        let query = format!(
            "SELECT count(*) FILTER (WHERE srsubstate = 'r') AS ready, count(*) AS all
             FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid WHERE subname = '{}'",
            self.name
        );
        target.rows(&query, |row| (row.number("ready"), row.number("all")))[0]
    }

    /// Until it is, a sentinel can overtake the rows of another table.
    pub(super) fn is_copied(&self, target: &Node) -> bool {
        let (ready, all) = self.tables_copied(target);
        ready == all
    }

    /// Waits for replication for one step. It retries a failure for ever, so that is raised here.
    fn watch(&self, source: &Node, target: &Node, mut is_done: impl FnMut() -> bool) -> bool {
        // PostgreSQL 14 does not count them.
        let are_counted = target.holds("to_regclass('pg_stat_subscription_stats') IS NOT NULL");
        let count = "SELECT apply_error_count + sync_error_count FROM pg_stat_subscription_stats WHERE subid = s.oid";
        let failures = || are_counted.then(|| self.subscription(target, count));
        // An earlier failure, as when the source restarted, may be counted a little late.
        if poll(STEP / 4, &mut is_done) {
            return true;
        }
        let before = failures();
        if poll(STEP, is_done) {
            return true;
        }
        if failures() != before && !has_lost_a_slot(self, source, target) {
            self.refusal("replication fails")
                .detail(format!("The log of server \"{}\" has the cause.", self.target))
                .hint(format!("Mend that, then run: {}", self.remedy()))
                .raise();
        }
        false
    }

    /// Returns a condition that holds on the target once it has all that the source has committed.
    pub(super) fn send_sentinel(&self, source: &Node) -> String {
        let sentinel = self.sentinel();
        let beat =
            source.run(&format!("INSERT INTO {sentinel} VALUES (txid_current()) RETURNING beat"));
        format!("EXISTS (SELECT FROM {sentinel} WHERE beat = {})", beat.unwrap_or_default())
    }

    /// Whether the target is close enough behind for writers to be held while it catches up.
    pub(super) fn is_close_behind(&self, source: &Node, target: &Node) -> bool {
        let mut shortest = Duration::MAX;
        for _ in 0..LAGS_COMPARED {
            let (start, arrived) = (Instant::now(), self.send_sentinel(source));
            if !self.watch(source, target, || target.holds(&arrived)) {
                break;
            }
            if start.elapsed() < SHORT_LAG || start.elapsed() > shortest {
                return true;
            }
            shortest = start.elapsed();
        }
        self.report("the target is catching up");
        false
    }

    /// While writers are held: waits for the target to have everything, but not for long.
    pub(super) fn is_level(&self, source: &Node, target: &Node) -> bool {
        let arrived = self.send_sentinel(source);
        poll(STEP, || target.holds(&arrived))
    }
}
