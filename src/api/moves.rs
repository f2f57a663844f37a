use pgrx::prelude::*;
use shardid_core::server::ServerName;
use shardid_pg::context;
use shardid_pg::error::required;
use shardid_pg::text::Text;

use super::arguments;
use crate::catalog::servers;
use crate::citus::schemas;
use crate::cluster::admin::rebalance::{self, Goal, Planned};
use crate::cluster::moves::{self, old_copies};
use crate::cluster::step;

/// What each call starts with. A move commits as it goes, so its caller must be able to.
fn step<T>(action: &str, work: impl FnOnce() -> T) -> T {
    let can_commit = context::caller_can_commit();
    step::scope(|| {
        step::begin(action);
        step::require_commits(can_commit, action);
        work()
    })
}

#[pg_extern(sql = false)]
fn move_begin(shard: Option<i64>, server: Option<Text>) -> Option<i32> {
    let (shard, server) = (arguments::shard(shard), required(server, "server"));
    let action = format!("move shard {shard}");
    let instead = format!("Run: SELECT citus_schema_move('{}', host, port);", shard.schema_name());
    schemas::require_not_in_use(&action, &instead);
    step(&action, || moves::begin(shard, &servers::resolve(&server)))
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
    begin_next(&drained.map_or(Goal::EvenShards, |name| Goal::Drain(ServerName::new(name))))
}

#[pg_extern(sql = false)]
fn balance_begin(balance: Option<&[u8]>) -> Option<i32> {
    begin_next(&Goal::balancing(&arguments::text(balance, "balance")))
}

fn begin_next(goal: &Goal) -> Option<i32> {
    schemas::require_not_in_use("rebalance", "Run: SELECT citus_rebalance_start();");
    step("move shards", || rebalance::begin_next(goal))
}

#[pg_extern(sql = false)]
fn drain_begin(server: Option<Text>) -> Text {
    let server = required(server, "server");
    let action = format!("drain server \"{}\"", &*server);
    schemas::require_not_in_use(&action, "Run: SELECT citus_drain_node(host, port);");
    Text(step(&action, || rebalance::begin_drain(&server)).to_string())
}

#[pg_extern(sql = false)]
fn rebalance_plan()
-> TableIterator<'static, (name!(shard, i32), name!(source, Text), name!(target, Text))> {
    TableIterator::new(plan(&Goal::EvenShards))
}

#[pg_extern(sql = false)]
fn balance_plan(
    balance: Option<&[u8]>,
) -> TableIterator<'static, (name!(shard, i32), name!(source, Text), name!(target, Text))> {
    TableIterator::new(plan(&Goal::balancing(&arguments::text(balance, "balance"))))
}

fn plan(goal: &Goal) -> Vec<(i32, Text, Text)> {
    step::require_coordinator("plan moves");
    schemas::require_not_in_use(
        "plan moves",
        "Run: SELECT * FROM get_rebalance_table_shards_plan();",
    );
    let row =
        |it: Planned| (it.shard.number(), Text(it.source.to_string()), Text(it.target.to_string()));
    step::scope(|| rebalance::plan(goal)).into_iter().map(row).collect()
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
