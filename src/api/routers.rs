use pgrx::prelude::*;
use pgrx::{Internal, Uuid};
use shardid_core::routing::{RouterKind, partition_hash};
use shardid_core::{id, key};
use shardid_pg::context;
use shardid_pg::error::{Error, INVALID_ARGUMENT, required};
use shardid_pg::text::Text;

use super::arguments::within;
use crate::cluster::routers::{self, columns, omitted_ids, statements};
use crate::cluster::{admin, step};

const MOST_LATEST: i64 = 100_000;

#[pg_extern(sql = false)]
fn create_router_begin(
    table: Option<Text>,
    column: Option<Text>,
    kind: Option<Text>,
    name: Option<Text>,
) -> Text {
    let (table, column) = (required(table, "table_name"), required(column, "column_name"));
    let (kind, can_commit) = (router_kind(&required(kind, "kind")), context::caller_can_commit());
    Text(step::scope(|| {
        admin::routers::begin_create(&table, &column, kind, name.as_deref(), can_commit)
    }))
}

fn router_kind(typed: &str) -> RouterKind {
    RouterKind::parse(typed).unwrap_or_else(|| {
        Error::new(INVALID_ARGUMENT, format!("\"{typed}\" is not a kind of router"))
            .hint("Use 'id' for a column of minted IDs, or 'key' for one that shard_for places.")
            .raise()
    })
}

#[pg_extern(sql = false)]
fn create_router_step(name: Option<Text>) -> bool {
    step::scope(|| admin::routers::create_step(&required(name, "router_name")))
}

#[pg_extern(sql = false)]
fn drop_router_step(name: Option<Text>) -> bool {
    let can_commit = context::caller_can_commit();
    step::scope(|| admin::routers::drop_step(&required(name, "router_name"), can_commit))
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
fn omitted_id() -> i64 {
    omitted_ids::PLACEHOLDER
}

#[pg_extern(sql = false)]
fn omitted_id_support(request: Internal) -> Internal {
    omitted_ids::refuse_in_update(request);
    // A null pointer, which is no SQL null, leaves the call as it is.
    Some(pg_sys::Datum::null()).into()
}

#[pg_trigger(sql = false)]
fn mint_omitted_ids<'a>(
    trigger: &'a PgTrigger<'a>,
) -> Result<Option<PgHeapTuple<'a, AllocatedByPostgres>>, PgTriggerError> {
    Ok(Some(omitted_ids::mint(trigger)))
}

/// Every row that is inserted through a router passes here. No hook sees the statement that loads the library.
fn route(value: i64) -> i64 {
    statements::note_use();
    partition_hash(value)
}

#[pg_extern(sql = false)]
fn bigint_id_hash(id: i64, _seed: i64) -> i64 {
    route(id::shard(id).number().into())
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
    route(key)
}

#[pg_extern(sql = false)]
fn integer_key_hash(key: i32, _seed: i64) -> i64 {
    route(key.into())
}

#[pg_extern(sql = false)]
fn smallint_key_hash(key: i16, _seed: i64) -> i64 {
    route(key.into())
}

#[pg_extern(sql = false)]
fn text_key_hash(value: Text, _seed: i64) -> i64 {
    route(key::of(value.as_bytes()))
}

#[pg_extern(sql = false)]
fn uuid_key_hash(value: Uuid, _seed: i64) -> i64 {
    route(key::of(value.as_bytes()))
}
