//! Limits that the whole database is nearing.

use shardid_core::id;
use shardid_pg::spi;

use super::{Finding, Severity};
use crate::catalog::Config;
use crate::pg::clock;
use crate::time;

const FIVE_YEARS_MS: i64 = 5 * 36_525 * 24 * 3600 * 10;

pub fn check() -> Vec<Finding> {
    epoch().into_iter().chain(dump_locks()).collect()
}

fn epoch() -> Option<Finding> {
    let scale = id::timescale(Config::read().epoch_ms);
    let (now_ms, end) = (clock::unix_ms(), time::describe(scale.end_ms()));
    let (severity, problem) = match scale.unit_at(now_ms) {
        None if now_ms < scale.epoch_ms => (
            Severity::Error,
            format!("the clock is before the epoch, {}", time::describe(scale.epoch_ms)),
        ),
        None => (Severity::Error, format!("the epoch ended at {end}")),
        Some(_) if scale.end_ms() - now_ms < FIVE_YEARS_MS => {
            (Severity::Warning, format!("the epoch has under 5 years left: it ends at {end}"))
        }
        Some(_) => return None,
    };
    let remedy = "SELECT shardid.set_epoch(date_trunc('year', now())); -- if the clock is right and no ID has been minted; \
                  otherwise plan to re-key into a database with a later epoch";
    Some(Finding::new(severity, "epoch", problem, remedy))
}

/// `pg_dump` locks every table, and every sequence as it reads it, in one transaction.
fn dump_locks() -> Option<Finding> {
    const QUERY: &str = "
        SELECT (SELECT count(*) FROM pg_class
                WHERE relkind IN ('r', 'p', 'S') AND relpersistence <> 't'
                  AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)) AS relations,
               current_setting('max_locks_per_transaction')::bigint AS each,
               (SELECT sum(setting::integer) FROM pg_settings
                WHERE name IN ('max_connections', 'max_prepared_transactions', 'max_worker_processes',
                               'max_wal_senders', 'autovacuum_max_workers')) AS processes";
    let (relations, each, processes): (i64, i64, i64) = spi::select(QUERY, &[], |row| {
        (row.get("relations"), row.get("each"), row.get("processes"))
    })
    .pop()?;
    (relations > each * processes).then(|| {
        // Twice the need leaves room for indexes, other connections and growth.
        let enough = ((2 * relations / processes) as u64).next_power_of_two();
        Finding::new(
            Severity::Warning,
            "max_locks_per_transaction",
            format!("pg_dump needs {relations} locks, and max_locks_per_transaction = {each} assures only {}", each * processes),
            format!("ALTER SYSTEM SET max_locks_per_transaction = {enough}; -- then restart, standbys first"),
        )
    })
}
