use pgrx::datum::TimestampWithTimeZone as Timestamp;
use pgrx::prelude::*;
use shardid_core::id;

use super::arguments;
use crate::catalog::Config;
use crate::catalog::spent::{self, SpentRange};
use crate::generator::jumps;
use crate::{cluster, time};

#[pg_extern(sql = false)]
fn rewind(shard: Option<i64>, first_future_id: Option<i64>) {
    cluster::rewind::rewind(arguments::shard(shard), first_future_id);
}

#[pg_extern(sql = false)]
fn accept_clock() {
    jumps::accept_clock();
}

#[pg_extern(sql = false)]
fn committed_spent_ranges() -> TableIterator<
    'static,
    (
        name!(shard, i32),
        name!(first_id, i64),
        name!(last_id, i64),
        name!(first_at, Timestamp),
        name!(last_at, Timestamp),
    ),
> {
    spent::hold_off_rewinds();
    let epoch_ms = Config::cached().epoch_ms;
    let at = move |id| time::timestamp(epoch_ms + id::milliseconds(id));
    TableIterator::new(SpentRange::all().into_iter().map(
        move |SpentRange { shard, first_id, last_id }| {
            (shard.number(), first_id, last_id, at(first_id), at(last_id))
        },
    ))
}
