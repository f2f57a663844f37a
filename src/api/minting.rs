use pgrx::prelude::*;
use shardid_core::id::Shard;
use shardid_pg::error::{Error, WRONG_STATE, required};

use super::arguments::{self, within};
use crate::generator::{last_id, shards};

const MAX_IDS_PER_CALL: i64 = 10_000_000;

#[pg_extern(sql = false)]
fn next_id() -> i64 {
    shards::next_id(shards::default_shard())
}

#[pg_extern(sql = false)]
fn next_id_on(shard: Option<i64>) -> i64 {
    shards::next_id(arguments::shard(shard))
}

#[pg_extern(sql = false)]
fn next_ids(count: Option<i64>) -> SetOfIterator<'static, i64> {
    many(count, shards::default_shard())
}

#[pg_extern(sql = false)]
fn next_ids_on(count: Option<i64>, shard: Option<i64>) -> SetOfIterator<'static, i64> {
    many(count, arguments::shard(shard))
}

fn many(count: Option<i64>, shard: Shard) -> SetOfIterator<'static, i64> {
    let count = within(required(count, "count"), 0..=MAX_IDS_PER_CALL, "count");
    shards::prepare(shard);
    SetOfIterator::new((0..count).map(move |_| shards::next_id(shard)))
}

#[pg_extern(sql = false)]
fn next_id_after(id: Option<i64>) -> i64 {
    shards::next_id_after(required(id, "id"), shards::default_shard())
}

#[pg_extern(sql = false)]
fn next_id_after_on(id: Option<i64>, shard: Option<i64>) -> i64 {
    shards::next_id_after(required(id, "id"), arguments::shard(shard))
}

#[pg_extern(sql = false)]
fn last_id() -> i64 {
    last_id::get().unwrap_or_else(|| {
        Error::new(WRONG_STATE, "this connection has not minted an ID yet")
            .hint("Call next_id() first, or use INSERT ... RETURNING.")
            .raise()
    })
}
