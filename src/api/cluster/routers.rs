use pgrx::prelude::*;
use shardid_core::id;

use crate::api::arguments::{required, within};
use crate::cluster::link;
use crate::cluster::routers::{self, Kind, columns, creation, partition_hash};
use crate::pg::context;
use crate::pg::text::Text;

const MOST_LATEST: i64 = 100_000;

#[pg_extern(sql = false)]
fn create_router_begin(
    table: Option<Text>,
    column: Option<Text>,
    kind: Option<Text>,
    name: Option<Text>,
) -> Text {
    let (table, column) = (required(table, "table_name"), required(column, "column_name"));
    let (kind, can_commit) = (Kind::parse(&required(kind, "kind")), context::caller_can_commit());
    Text(link::scope(|| creation::begin(&table, &column, kind, name.as_deref(), can_commit)))
}

#[pg_extern(sql = false)]
fn create_router_step(name: Option<Text>) -> bool {
    link::scope(|| creation::step(&required(name, "router_name")))
}

#[pg_extern(sql = false)]
fn drop_router_step(name: Option<Text>) -> bool {
    let can_commit = context::caller_can_commit();
    link::scope(|| creation::drop_step(&required(name, "router_name"), can_commit))
}

#[pg_extern(sql = false)]
fn latest(
    router: Option<pg_sys::Oid>,
    count: Option<i64>,
    before: Option<i64>,
) -> SetOfIterator<'static, i64> {
    let count = within(required(count, "count"), 0..=MOST_LATEST, "count");
    SetOfIterator::new(routers::latest::latest(required(router, "router"), count as usize, before))
}

#[pg_extern(sql = false)]
fn shard_default(column: Option<Text>) -> String {
    columns::refuse_shard_default(&required(column, "column_name"))
}

#[pg_extern(sql = false)]
fn bigint_id_hash(id: i64, _seed: i64) -> i64 {
    partition_hash(id::shard(id).number().into())
}

#[pg_extern(sql = false)]
fn integer_id_hash(id: i32, seed: i64) -> i64 {
    bigint_id_hash(id.into(), seed)
}

#[pg_extern(sql = false)]
fn smallint_id_hash(id: i16, seed: i64) -> i64 {
    bigint_id_hash(id.into(), seed)
}

#[pg_extern(sql = false)]
fn bigint_key_hash(key: i64, _seed: i64) -> i64 {
    partition_hash(key)
}

#[pg_extern(sql = false)]
fn integer_key_hash(key: i32, _seed: i64) -> i64 {
    partition_hash(key.into())
}

#[pg_extern(sql = false)]
fn smallint_key_hash(key: i16, _seed: i64) -> i64 {
    partition_hash(key.into())
}
