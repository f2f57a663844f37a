//! Steps `cleaning`, `aborting` and `restarting`: leaving nothing of a move on either server.

use pgrx::PgSqlErrorCode::ERRCODE_OBJECT_IN_USE;
use shardid_core::state::MoveStep;
use shardid_pg::error::UNKNOWN_OBJECT;
use shardid_pg::spi::quote_literal;
use shardid_pg::subtransaction::attempt;
use shardid_pg::wait;

use super::{endpoints, fence, gate, objects, old_copies, subscription};
use crate::catalog::Move;
use crate::cluster::rpc::Connection;
use crate::cluster::shards::membership;

pub fn clean(current: &Move) -> MoveStep {
    // First, since until it is renamed the old copy serves stale reads.
    let source = endpoints::source(current);
    let old_copy = old_copies::retire(current, &source);
    tidy_new_owner(current);
    unpublish(current, &source, &old_copy);
    membership::broadcast_map();
    current.set_old_copy(Some(&old_copy));
    current.report(&format!("done, and the old copy is schema {old_copy}"));
    MoveStep::Done
}

pub fn clean_without_source(current: &Move) -> MoveStep {
    tidy_new_owner(current);
    MoveStep::Done
}

fn tidy_new_owner(current: &Move) {
    let target = endpoints::target(current);
    subscription::remove(&target, current);
    let drop = format!("DROP TABLE IF EXISTS {}", current.sentinel());
    target.run_with_lock_retry("the sentinel table", &drop);
    gate::remove(&target, current);
}

/// The source is restored even if the target is down.
pub fn abort(current: &Move) -> MoveStep {
    shardid_remote::scope(|| fence::lift(&endpoints::source(current), current.shard));
    let emptied = attempt(|| empty_target(current));
    abort_without_target(current);
    if let Err(error) = emptied {
        error
            .about(&format!("shard {} is back in service, but its copy is not dropped", current.shard))
            .hint(format!(
                "When it is back, run: {} If it is lost, remove it: SELECT shardid.remove_server({});",
                current.remedy(),
                quote_literal(&current.target)
            ))
            .raise();
    }
    current.report("aborted");
    MoveStep::Aborted
}

pub fn restart(current: &Move) -> MoveStep {
    empty_target(current);
    abort_without_target(current);
    current.report("a replication slot is lost, so the copy starts again");
    MoveStep::Preparing
}

fn empty_target(current: &Move) {
    let target = endpoints::target(current);
    subscription::remove(&target, current);
    // A schema without the sentinel is not this move's.
    if objects::has_sentinel(&target, current) {
        let schema = current.shard.schema_name();
        target.run_with_lock_retry("the copy", &format!("DROP SCHEMA {schema} CASCADE"));
    }
}

pub fn abort_without_target(current: &Move) -> MoveStep {
    let source = endpoints::source(current);
    fence::lift(&source, current.shard);
    unpublish(current, &source, &current.shard.schema_name());
    gate::remove(&source, current);
    MoveStep::Aborted
}

fn unpublish(current: &Move, source: &Connection, schema: &str) {
    const DROP_SLOTS: [&str; 2] = [
        "SELECT count(pg_terminate_backend(active_pid)) FROM pg_replication_slots WHERE slot_name = $1 OR slot_name LIKE $2",
        "SELECT count(pg_drop_replication_slot(slot_name)) FROM pg_replication_slots WHERE slot_name = $1 OR slot_name LIKE $2",
    ];
    let name = &current.name;
    let slots = [name.into(), current.sync_slots.as_deref().unwrap_or_default().into()];
    // A slot is in use until its sender has exited.
    wait::poll(None, || match attempt(|| DROP_SLOTS.map(|sql| source.row::<i64>(sql, &slots))) {
        Err(error) if error.is(ERRCODE_OBJECT_IN_USE) || error.is(UNKNOWN_OBJECT) => false,
        Err(error) => error.raise(),
        Ok(_) => true,
    });
    let drop = format!("DROP PUBLICATION IF EXISTS {name}; DROP TABLE IF EXISTS {schema}.{name}");
    source.run_with_lock_retry("the sentinel table", &drop);
}
