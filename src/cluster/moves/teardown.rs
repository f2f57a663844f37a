//! Steps `cleaning`, `aborting` and `restarting`: leaving nothing of a move on either server.

use pgrx::PgSqlErrorCode::ERRCODE_OBJECT_IN_USE;
use shardid_core::state::MoveStep;
use shardid_pg::error::UNKNOWN_OBJECT;
use shardid_pg::spi::quote_literal;
use shardid_pg::subtransaction::attempt;
use shardid_pg::wait;

use super::endpoints::{self, Endpoint};
use super::group::Group;
use super::objects::{self, Contents};
use super::waits::{self, Excludes};
use super::{fence, gate, lookups, old_copies, receipt, subscription};
use crate::cluster::shards::membership;

pub fn clean(group: &Group) -> MoveStep {
    // First, since until they are renamed the old copies serve stale reads.
    let source = endpoints::source(group);
    old_copies::retire(group, &source);
    // Before anything that may have to wait, since the slot keeps the source's WAL.
    let target = endpoints::target(group);
    subscription::remove(&target, group);
    unpublish(group, &source, &old_copies::name(group.first()));
    tidy_new_owner(group, &target);
    old_copies::release_lookup_tables(group, &source);
    membership::broadcast_map();
    for member in &group.members {
        member.set_old_copy(Some(&old_copies::name(member)));
    }
    group.report("done");
    MoveStep::Done
}

pub fn clean_without_source(group: &Group) -> MoveStep {
    let target = endpoints::target(group);
    subscription::remove(&target, group);
    tidy_new_owner(group, &target);
    MoveStep::Done
}

fn tidy_new_owner(group: &Group, target: &Endpoint) {
    let contents = Contents::read(target, group);
    lookups::check_as_usual(target, &contents);
    gate::remove(target, &contents);
    target.run(&format!("DROP TABLE IF EXISTS {}, {}", group.sentinel(), receipt::table(group)));
}

/// The source is restored even if the target is down.
pub fn abort(group: &Group) -> MoveStep {
    shardid_remote::scope(|| fence::lift(&endpoints::source(group), group));
    let emptied = attempt(|| empty_target(group));
    abort_without_target(group);
    match emptied {
        Err(error) if error.is_lock_conflict() => error.raise(),
        Err(error) => error
            .about(&format!("{} is back in service, but its copy is not dropped", group.describe()))
            .hint(format!(
                "When it is back, run: {} If it is lost, remove it: SELECT shardid.remove_server({});",
                group.first().remedy(),
                quote_literal(group.target())
            ))
            .raise(),
        Ok(()) => group.report("aborted"),
    }
    MoveStep::Aborted
}

pub fn restart(group: &Group) -> MoveStep {
    empty_target(group);
    abort_without_target(group);
    group.report("the copy cannot be finished, as when its slot is lost, so it starts again");
    MoveStep::Preparing
}

fn empty_target(group: &Group) {
    let target = endpoints::target(group);
    subscription::remove(&target, group);
    // Schemas without the sentinel are not this move's.
    if objects::has_sentinel(&target, group) {
        let schemas: Vec<String> = group.shards().iter().map(|it| it.schema_name()).collect();
        let drop = format!("DROP SCHEMA IF EXISTS {} CASCADE", schemas.join(", "));
        let tables = Contents::read(&target, group).oids();
        waits::run_locking(&target, &tables, Excludes::Everyone, &drop);
    }
}

pub fn abort_without_target(group: &Group) -> MoveStep {
    let source = endpoints::source(group);
    fence::lift(&source, group);
    unpublish(group, &source, &group.first().shard.schema_name());
    gate::remove(&source, &Contents::read(&source, group));
    MoveStep::Aborted
}

fn unpublish(group: &Group, source: &Endpoint, schema: &str) {
    const DROP_SLOTS: [&str; 2] = [
        "SELECT count(pg_terminate_backend(active_pid)) FROM pg_replication_slots WHERE database = current_database() AND (slot_name = $1 OR slot_name LIKE $2)",
        "SELECT count(pg_drop_replication_slot(slot_name)) FROM pg_replication_slots WHERE database = current_database() AND (slot_name = $1 OR slot_name LIKE $2)",
    ];
    let name = group.name();
    let slots = [name.into(), group.first().sync_slots.as_deref().unwrap_or_default().into()];
    // A slot is in use until its sender has exited.
    let is_dropped = || match attempt(|| DROP_SLOTS.map(|sql| source.row::<i64>(sql, &slots))) {
        Err(error) if error.is(ERRCODE_OBJECT_IN_USE) || error.is(UNKNOWN_OBJECT) => false,
        Err(error) => error.raise(),
        Ok(_) => true,
    };
    if !wait::poll(Some(waits::STEP), is_dropped) {
        waits::blocked(Some("a WAL sender".into()), &source.name, "let go of its slot");
    }
    source.run(&format!("DROP PUBLICATION IF EXISTS {name}; DROP TABLE IF EXISTS {schema}.{name}"));
}
