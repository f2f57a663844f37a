use pgrx::Uuid;
use pgrx::datum::Interval;
use pgrx::prelude::*;
use shardid_core::id::{self, Shard};
use shardid_core::key;
use shardid_pg::context;
use shardid_pg::error::required;
use shardid_pg::list::List;
use shardid_pg::text::Text;

use super::arguments::{self, within};
use crate::cluster::admin::shards;
use crate::cluster::shards::stats::{self, ShardStats};
use crate::cluster::shards::{anywhere, locate, minting};
use crate::cluster::step;
use crate::generator::status::LocalShard;
use crate::pg::record::Record;
use crate::{rights, time};

#[pg_extern(sql = false)]
fn create_shard(shard: Option<i64>) {
    shards::create_one(arguments::shard(shard));
}

#[pg_extern(sql = false)]
fn create_shards_step(count: Option<i64>, servers: Option<List<Text>>) -> bool {
    let count = shard_count(count);
    let servers: Vec<String> =
        required(servers, "servers").into_iter().map(|name| required(name, "server").0).collect();
    let can_commit = context::caller_can_commit();
    shardid_remote::scope(|| shards::create_step(count, &servers, can_commit))
}

#[pg_extern(sql = false)]
fn fix_shard_count(count: Option<i64>) {
    shards::fix_count_alone(shard_count(count));
}

fn shard_count(count: Option<i64>) -> i64 {
    within(required(count, "shard count"), 1..=Shard::LIMIT, "shard count")
}

#[pg_extern(sql = false)]
fn setup_script() -> Text {
    Text(crate::setup_script::write())
}

#[pg_extern(sql = false)]
fn in_transaction_block() -> bool {
    !context::caller_can_commit()
}

#[pg_extern(sql = false)]
fn shard_for(key: i64) -> i32 {
    locate::shard_for(key).number()
}

#[pg_extern(sql = false)]
fn next_id_for(key: Option<i64>) -> i64 {
    minting::next_id(locate::shard_for(required(key, "key")))
}

#[pg_extern(sql = false)]
fn next_id_beside(id: Option<i64>) -> i64 {
    minting::next_id(id::shard(required(id, "id")))
}

#[pg_extern(sql = false)]
fn next_id_anywhere() -> i64 {
    anywhere::next_id()
}

#[pg_extern(sql = false)]
fn key_of_text(value: Text) -> i64 {
    key::of(value.as_bytes())
}

#[pg_extern(sql = false)]
fn key_of_uuid(value: Uuid) -> i64 {
    key::of(value.as_bytes())
}

#[pg_extern(sql = false)]
fn locate(id: i64) -> Record {
    let shard = id::shard(id);
    let locate::Location { schema_name, server, address } = locate::locate(shard);
    Record::new([
        shard.number().into(),
        schema_name.into(),
        Text(server.to_string()).into(),
        address.host.map(Text).into(),
        address.port.into(),
        address.dbname.map(Text).into(),
    ])
}

#[pg_extern(sql = false)]
fn local_shards() -> TableIterator<
    'static,
    (
        name!(shard, i32),
        name!(schema_name, Option<String>),
        name!(last_id, Option<i64>),
        name!(lead, Interval),
    ),
> {
    TableIterator::new(LocalShard::all().into_iter().map(|local| {
        (
            local.shard.number(),
            local.schema_name.clone(),
            local.last_id(),
            time::interval(local.lead_ms()),
        )
    }))
}

#[pg_extern(sql = false)]
fn ask_shard_stats() -> TableIterator<
    'static,
    (
        name!(shard, i32),
        name!(server, Text),
        name!(bytes, i64),
        name!(rows, i64),
        name!(reads, i64),
        name!(writes, i64),
    ),
> {
    let action = "read the shards' statistics";
    rights::require_administrator(action);
    step::require_coordinator(action);
    let row = |ShardStats { shard, server, bytes, rows, reads, writes }| {
        (shard.number(), Text(server.to_string()), bytes, rows, reads, writes)
    };
    TableIterator::new(step::scope(stats::all).into_iter().map(row))
}
