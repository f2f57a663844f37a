//! Ending a move, after the switch or instead of it, and leaving nothing of it on either server.

use std::time::Instant;

use pgrx::PgSqlErrorCode::{ERRCODE_OBJECT_IN_USE, ERRCODE_UNDEFINED_OBJECT};

use super::{Move, Step, old_copies};
use crate::cluster::node::Node;
use crate::cluster::{link, patience, servers};
use crate::pg::failure::{Failure, attempt};
use crate::spi::quote_literal;

pub fn clean(current: &Move) -> Step {
    // First, since until it is renamed the old copy serves stale reads.
    let source = current.at_source();
    let old_copy = old_copies::retire(current, &source);
    tidy_new_owner(current);
    unpublish(current, &source, &old_copy);
    servers::spread_map();
    current.note("old_copy", Some(&old_copy));
    current.report(&format!("done, and the old copy is schema {old_copy}"));
    Step::Done
}

pub fn clean_without_source(current: &Move) -> Step {
    tidy_new_owner(current);
    Step::Done
}

fn tidy_new_owner(current: &Move) {
    let target = current.at_target();
    unsubscribe(current, &target);
    patience::run(
        &target,
        "the sentinel table",
        &format!("DROP TABLE IF EXISTS {}", current.sentinel()),
    );
    current.remove_gates(&target);
}

/// The source is restored even if the target is down.
pub fn abort(current: &Move) -> Step {
    link::scope(|| current.lift_fence(&current.at_source()));
    let emptied = attempt(|| empty_target(current)).map_err(Failure::unless_cancelled);
    abort_without_target(current);
    if let Err(mut failure) = emptied {
        failure.hint = Some(format!(
            "When it is back, run: {} If it is lost, remove it: SELECT shardid.remove_server({});",
            current.remedy(),
            quote_literal(&current.target)
        ));
        failure
            .about(&format!(
                "shard {} is back in service, but its copy is not dropped",
                current.shard
            ))
            .raise();
    }
    current.report("aborted");
    Step::Aborted
}

pub fn restart(current: &Move) -> Step {
    empty_target(current);
    abort_without_target(current);
    current.report("a replication slot is lost, so the copy starts again");
    Step::Preparing
}

fn empty_target(current: &Move) {
    let target = current.at_target();
    unsubscribe(current, &target);
    // A schema without the sentinel is not this move's.
    if current.has_sentinel(&target) {
        let schema = current.shard.schema_name();
        patience::run(&target, "the copy", &format!("DROP SCHEMA {schema} CASCADE"));
    }
}

pub fn abort_without_target(current: &Move) -> Step {
    let source = current.at_source();
    current.lift_fence(&source);
    unpublish(current, &source, &current.shard.schema_name());
    current.remove_gates(&source);
    Step::Aborted
}

/// Parted from its slot, a subscription can be dropped whether or not the source answers.
fn unsubscribe(current: &Move, target: &Node) {
    if current.subscription(target, "oid").is_some() {
        let name = &current.name;
        target.run(&format!(
            "ALTER SUBSCRIPTION {name} DISABLE; ALTER SUBSCRIPTION {name} SET (slot_name = NONE)"
        ));
        target.run(&format!("DROP SUBSCRIPTION {name}"));
    }
}

fn unpublish(current: &Move, source: &Node, schema: &str) {
    let name = &current.name;
    let sync_slots = quote_literal(current.sync_slots.as_deref().unwrap_or_default());
    let slots = format!(
        "FROM pg_replication_slots WHERE slot_name = '{name}' OR slot_name LIKE {sync_slots}"
    );
    let start = Instant::now();
    // A slot is in use until its sender has exited.
    while let Err(failure) = source.try_run(&format!(
        "SELECT count(pg_terminate_backend(active_pid)) {slots}; SELECT count(pg_drop_replication_slot(slot_name)) {slots}"
    )) {
        if !failure.is(ERRCODE_OBJECT_IN_USE) && !failure.is(ERRCODE_UNDEFINED_OBJECT) {
            failure.raise();
        }
        link::nap(start);
    }
    let drop = format!("DROP PUBLICATION IF EXISTS {name}; DROP TABLE IF EXISTS {schema}.{name}");
    patience::run(source, "the sentinel table", &drop);
}
