//! Steps `preparing`, `copying` and `building`: making the target's copy.

use std::time::Duration;

use shardid_core::state::MoveStep;
use shardid_pg::{spi, wait};

use super::endpoints::{self, Endpoint};
use super::gate::{self, Stops};
use super::group::Group;
use super::objects::{self, Contents, Kind};
use super::waits::{self, Excludes};
use super::{lag, lookups, receipt, schema_copy, sequences, subscription};
use crate::cluster::lock_retry::LockTimeout;
use crate::cluster::rpc::{calls, foreign};

pub fn prepare(group: &Group) -> MoveStep {
    let (source, target) = endpoints::both(group);
    let (name, sentinel) = (group.name(), group.sentinel());
    let contents = Contents::read(&source, group);
    let create_sentinel = format!("CREATE TABLE IF NOT EXISTS {sentinel} (beat bigint)");
    if !objects::has_sentinel(&target, group) {
        let script = schema_copy::read(group, &source, &target, &contents);
        target.run("BEGIN");
        let tables = [script.tables.as_str(), &script.keys].concat();
        schema_copy::restore(group, &target, &tables, &group.mending_hint());
        receipt::create(&target, group, schema_copy::fingerprint(&script));
        let copy = Contents::read(&target, group);
        gate::add(&target, &copy, Stops::AllButReplication);
        sequences::stop(&target, group, &copy);
        target.run(&format!("{create_sentinel}; COMMIT"));
    }
    if !source.holds("SELECT true FROM pg_publication WHERE pubname = $1", &[name.into()]) {
        gate::add(&source, &contents, Stops::Everyone);
        let tables: String =
            contents.of_kind(Kind::Table).map(|it| format!(", ONLY {}", it.name)).collect();
        let publish =
            format!("{create_sentinel}; CREATE PUBLICATION {name} FOR TABLE {sentinel}{tables}");
        waits::run_locking(&source, &contents.oids(), Excludes::Writers, &publish);
    }
    if !source.holds("SELECT true FROM pg_replication_slots WHERE slot_name = $1", &[name.into()]) {
        create_slot(&source, group);
    }
    if !subscription::exists(&target, group) {
        let forces_row_security = source.holds(
            "SELECT bool_or(relforcerowsecurity) FROM pg_class WHERE oid = ANY ($2::oid[])",
            &contents.parameters(),
        );
        let connection = foreign::join_options(&source.options(""));
        target.call(&calls::subscribe(name, &connection, forces_row_security));
    }
    // Recorded before any can exist, so that they can be dropped even if the target is lost.
    group.set_sync_slots(&subscription::sync_slots(&target, group));
    group.report("replication is set up");
    MoveStep::Copying
}

/// This waits for every open transaction on the source that has written. Ours has not.
/// A try that gives up is wasted, so each may wait longer than the last.
fn create_slot(source: &Endpoint, group: &Group) {
    const LONGEST: Duration = Duration::from_secs(60);
    const AGE: &str = "
        SELECT date_part('epoch', clock_timestamp() - min(started_at))::bigint FROM shardid.move_journal WHERE name = $1";
    const WRITERS: &str = "
        SELECT ARRAY(SELECT coalesce(pid, 0)::bigint FROM pg_locks WHERE locktype = 'transactionid' AND granted)";
    let age: i64 = spi::value(AGE, &[group.name().into()]).unwrap_or(0);
    let timeout = Duration::from_secs(age.unsigned_abs() / 4).clamp(waits::STEP, LONGEST);
    let create = format!(
        "{}; SELECT pg_create_logical_replication_slot('{}', 'pgoutput')",
        LockTimeout(timeout).statement(),
        group.name()
    );
    match source.try_run(&create) {
        Err(error) if error.is_lock_conflict() => {
            waits::blocked(source.oldest_of(WRITERS, &[]), &source.name, "end its transaction")
        }
        Err(error) => error.raise(),
        Ok(()) => {}
    }
}

pub fn copy(group: &Group) -> MoveStep {
    const COPYING: &str = "
        SELECT coalesce(sum(tuples_processed), 0)::bigint FROM pg_stat_progress_copy JOIN pg_stat_subscription USING (pid)
        WHERE subname = $1";
    let (source, target) = endpoints::both(group);
    subscription::enable(&target, group);
    let is_copied = || {
        // A table counts as ready only once a later change has passed.
        lag::send_beat(&source, group);
        subscription::is_copied(&target, group)
    };
    if lag::wait_for(group, &source, &target, is_copied) {
        group.report("copied");
        return MoveStep::Building;
    }
    let rows: i64 = target.row(COPYING, &[group.name().into()]);
    let (ready, all) = subscription::tables_copied(&target, group);
    group.report(&format!("{ready} of {all} tables are copied, and {rows} rows of the others"));
    MoveStep::Copying
}

/// An index is built much faster than it is filled, and a new constraint is checked against every row.
pub fn build(group: &Group) -> MoveStep {
    let (source, target) = endpoints::both(group);
    if !subscription::is_copied(&target, group) {
        return MoveStep::Copying;
    }
    if receipt::is_built(&target, group) {
        return MoveStep::Verifying;
    }
    let script = schema_copy::read(group, &source, &target, &Contents::read(&source, group));
    receipt::require_fingerprint(&target, group, schema_copy::fingerprint(&script));
    if !lag::is_short(group, &source, &target) || !pause(group, &source, &target) {
        return MoveStep::Building;
    }
    schema_copy::restore(group, &target, &script.rest, &group.mending_hint());
    lookups::check_replicated_rows(&target, &Contents::read(&target, group));
    receipt::note_built(&target, group);
    target.run("COMMIT");
    group.report("the indexes are built, and the constraints hold");
    MoveStep::Verifying
}

/// Begins a transaction on the target, for which replication waits between two of its own.
/// It then holds no lock that ours could deadlock with.
fn pause(group: &Group, source: &Endpoint, target: &Endpoint) -> bool {
    const IS_WAITING: &str = "
        SELECT true FROM pg_locks WHERE relation = $1::regclass AND mode = 'RowExclusiveLock' AND NOT granted LIMIT 1";
    let sentinel = group.sentinel();
    target.run(&format!("BEGIN; LOCK {sentinel} IN SHARE MODE"));
    lag::send_beat(source, group);
    wait::poll(Some(waits::STEP), || target.holds(IS_WAITING, &[(&sentinel).into()]))
}
