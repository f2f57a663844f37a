//! Steps `preparing` and `copying`: setting up replication, and waiting for the first copy.

use shardid_core::state::MoveStep;

use super::gate::{self, Stops};
use super::objects::{self, Kind};
use super::{endpoints, lag, schema_copy, subscription};
use crate::catalog::Move;
use crate::cluster::rpc::{calls, foreign};

pub fn prepare(current: &Move) -> MoveStep {
    let (source, target) = (endpoints::source(current), endpoints::target(current));
    let (name, sentinel) = (&current.name, current.sentinel());
    let create_sentinel = format!("CREATE TABLE IF NOT EXISTS {sentinel} (beat bigint)");
    if !objects::has_sentinel(&target, current) {
        target.run("BEGIN");
        schema_copy::build(current, &source, &target);
        gate::add(&target, current, Stops::AllButReplication);
        target.run(&format!("{create_sentinel}; COMMIT"));
    }
    if !source.holds("SELECT true FROM pg_publication WHERE pubname = $1", &[name.into()]) {
        gate::add(&source, current, Stops::Everyone);
        let tables = objects::names_of(Kind::Table, &source, current);
        let tables: String = tables.iter().map(|table| format!(", ONLY {table}")).collect();
        let publish =
            format!("{create_sentinel}; CREATE PUBLICATION {name} FOR TABLE {sentinel}{tables}");
        source.run_with_lock_retry("the shard's tables", &publish);
    }
    if !source.holds("SELECT true FROM pg_replication_slots WHERE slot_name = $1", &[name.into()]) {
        // This waits for every open transaction on the source that has written. Ours has not.
        source.run(&format!("SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')"));
    }
    if !subscription::exists(&target, current) {
        let is_forced =
            objects::relations(&target, current).iter().any(|it| it.forces_row_security);
        target.call(&calls::subscribe(
            name,
            &foreign::connection_string(&current.source),
            is_forced,
        ));
    }
    // Recorded before any can exist, so that they can be dropped even if the target is lost.
    current.set_sync_slots(&subscription::sync_slots(&target, current));
    current.report("replication is set up");
    MoveStep::Copying
}

pub fn copy(current: &Move) -> MoveStep {
    let (source, target) = (endpoints::source(current), endpoints::target(current));
    subscription::enable(&target, current);
    let is_copied = || {
        // A table counts as ready only once a later change has passed.
        lag::send_beat(&source, current);
        subscription::is_copied(&target, current)
    };
    if lag::wait_for(current, &source, &target, is_copied) {
        // That is committed asynchronously, and any later commit flushes it.
        target.run(&format!("COMMENT ON TABLE {} IS 'Copied'", current.sentinel()));
        current.report("copied");
        return MoveStep::Verifying;
    }
    let rows: i64 = target.row(
        "SELECT coalesce(sum(tuples_processed), 0)::bigint FROM pg_stat_progress_copy JOIN pg_class ON oid = relid
         WHERE relnamespace = $1::regnamespace AND relname <> $2",
        &objects::parameters(current),
    );
    let (ready, all) = subscription::tables_copied(&target, current);
    current.report(&format!("{ready} of {all} tables are copied, and {rows} rows of the others"));
    MoveStep::Copying
}
