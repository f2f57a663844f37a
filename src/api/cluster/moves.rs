use pgrx::prelude::*;

use super::nodes::{Texts, history, require_coordinators_rights};
use crate::api::arguments::{self, required};
use crate::cluster::moves::{self, arrival, old_copies};
use crate::cluster::{link, rebalance, servers, shards, steps};
use crate::pg::context;
use crate::pg::text::Text;

/// What each call starts with. A move commits as it goes, so its caller must be able to.
fn step<T>(action: &str, work: impl FnOnce() -> T) -> T {
    let can_commit = context::caller_can_commit();
    link::scope(|| {
        steps::begin(action);
        steps::require_commits(can_commit, action);
        work()
    })
}

#[pg_extern(sql = false)]
fn move_begin(shard: Option<i64>, server: Option<Text>) -> Option<i32> {
    let (shard, server) = (arguments::shard(shard), required(server, "server"));
    step(&format!("move shard {shard}"), || moves::begin(shard, &servers::resolve(&server)))
}

#[pg_extern(sql = false)]
fn abort_begin(shard: Option<i64>) -> Option<i32> {
    let shard = arguments::shard(shard);
    step(&format!("abort the move of shard {shard}"), || moves::begin_abort(shard))
}

#[pg_extern(sql = false)]
fn move_step(id: Option<i32>, aborting: Option<bool>) -> bool {
    step("move a shard", || moves::step(required(id, "move"), aborting == Some(true)))
}

#[pg_extern(sql = false)]
fn rebalance_begin(drained: Option<Text>) -> Option<i32> {
    step("move shards", || rebalance::begin_next(drained.as_deref()))
}

#[pg_extern(sql = false)]
fn drain_begin(server: Option<Text>) -> Text {
    let server = required(server, "server");
    Text(step(&format!("drain server \"{}\"", &*server), || rebalance::begin_drain(&server)))
}

#[pg_extern(sql = false)]
fn rebalance_plan()
-> TableIterator<'static, (name!(shard, i32), name!(source, Text), name!(target, Text))> {
    steps::require_coordinator("plan moves");
    let plan = rebalance::plan(None).into_iter();
    TableIterator::new(plan.map(|it| (it.shard.number(), Text(it.source), Text(it.target))))
}

#[pg_extern(sql = false)]
fn drop_old_copy(shard: Option<i64>) -> bool {
    let shard = shard.map(|number| arguments::shard(Some(number)));
    step("drop old copies", || old_copies::drop_one(shard))
}

#[pg_trigger(sql = false)]
fn gate<'a>(
    trigger: &'a PgTrigger<'a>,
) -> Result<Option<PgHeapTuple<'a, AllocatedByPostgres>>, PgTriggerError> {
    moves::gate::pass(&trigger.table_schema()?);
    Ok(trigger.new().or_else(|| trigger.old()))
}

#[pg_extern(sql = false)]
fn node_hold(shard: Option<i64>) {
    require_coordinators_rights();
    moves::gate::hold(arguments::shard(shard));
}

#[pg_extern(sql = false)]
fn node_place(shard: Option<i64>, server: Option<Text>, state: Option<Text>) {
    require_coordinators_rights();
    let shard = arguments::shard(shard);
    moves::gate::hold(shard);
    shards::place(shard, &required(server, "server"), &required(state, "state"));
}

#[pg_extern(sql = false)]
fn node_receive(shard: Option<i64>, names: Texts, scripts: Texts) {
    require_coordinators_rights();
    arrival::build(arguments::shard(shard), &history(names, scripts));
}

#[pg_extern(sql = false)]
fn node_probe(connection: Option<Text>) -> Option<Text> {
    context::hide_statement();
    require_coordinators_rights();
    arrival::probe(&required(connection, "connection")).map(Text)
}

#[pg_extern(sql = false)]
fn node_subscribe(name: Option<Text>, connection: Option<Text>, as_owner: Option<bool>) {
    context::hide_statement();
    require_coordinators_rights();
    let (name, connection) = (required(name, "name"), required(connection, "connection"));
    arrival::subscribe(&name, &connection, as_owner == Some(true));
}
