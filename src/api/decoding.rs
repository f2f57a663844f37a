use pgrx::datum::TimestampWithTimeZone as Timestamp;
use pgrx::prelude::*;
use shardid_core::id;

use super::arguments::{self, within};
use crate::catalog::Config;
use crate::pg::record::Record;
use crate::{generator, time};

#[pg_extern(sql = false)]
fn id_time(id: i64) -> Timestamp {
    time::timestamp(Config::cached().epoch_ms + id::milliseconds(id))
}

#[pg_extern(sql = false)]
fn id_time_since(id: i64, epoch: Timestamp) -> Timestamp {
    time::timestamp(time::epoch_ms(epoch) + id::milliseconds(id))
}

#[pg_extern(sql = false)]
fn id_shard(id: i64) -> i32 {
    id::shard(id).number()
}

#[pg_extern(sql = false)]
fn id_sequence(id: i64) -> i32 {
    id::sequence(id) as i32
}

#[pg_extern(sql = false)]
fn decode_id(id: i64) -> Record {
    Record::new([id_time(id).into(), id_shard(id).into(), id_sequence(id).into()])
}

#[pg_extern(sql = false)]
fn make_id(at: Timestamp, shard: i64, sequence: i64) -> i64 {
    compose(at, shard, sequence, Config::cached().epoch_ms)
}

#[pg_extern(sql = false)]
fn make_id_since(at: Timestamp, shard: i64, sequence: i64, epoch: Timestamp) -> i64 {
    compose(at, shard, sequence, time::epoch_ms(epoch))
}

fn compose(at: Timestamp, shard: i64, sequence: i64, epoch_ms: i64) -> i64 {
    let shard = arguments::shard(Some(shard));
    let sequence = within(sequence, 0..=id::MAX_SEQUENCE, "sequence");
    let at_ms = time::unix_ms(at);
    id::compose(at_ms - epoch_ms, shard, sequence)
        .unwrap_or_else(|| generator::out_of_range("time", at_ms, id::timescale(epoch_ms)).raise())
}

#[pg_extern(sql = false)]
fn id_floor(at: Timestamp) -> i64 {
    id::floor(time::unix_ms(at) - Config::cached().epoch_ms)
}

#[pg_extern(sql = false)]
fn id_floor_since(at: Timestamp, epoch: Timestamp) -> i64 {
    id::floor(time::unix_ms(at) - time::epoch_ms(epoch))
}

#[pg_extern(sql = false)]
fn id_ceil(at: Timestamp) -> i64 {
    id::ceil(time::unix_ms(at) - Config::cached().epoch_ms)
}

#[pg_extern(sql = false)]
fn id_ceil_since(at: Timestamp, epoch: Timestamp) -> i64 {
    id::ceil(time::unix_ms(at) - time::epoch_ms(epoch))
}
