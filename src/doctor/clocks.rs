//! What a wrong clock or another epoch leaves behind: a jump, and keys from the future.

use shardid_core::id;
use shardid_pg::settings;

use super::{Finding, Severity};
use crate::catalog::spent::SpentRange;
use crate::catalog::{Config, Placement};
use crate::future_ids::Column;
use crate::generator::status::LocalShard;
use crate::generator::{jumps, lead};
use crate::pg::clock;
use crate::time;

pub fn check() -> Vec<Finding> {
    let jump = jumps::problem(clock::unix_ms()).map(|problem| {
        let remedy =
            "SELECT shardid.accept_clock(); -- if the clock is right; otherwise correct it";
        Finding::new(Severity::Error, "clock", problem, remedy)
    });
    // A table that is locked, or slow to search, is passed over.
    let keys = settings::with(&[(c"lock_timeout", c"50ms")], || {
        let spent = SpentRange::all();
        let columns = Column::all(None).into_iter().filter(|it| it.is_readable && it.is_quick);
        columns.filter_map(|column| keys_from_the_future(&column, &spent)).collect::<Vec<_>>()
    });
    jump.into_iter().chain(keys).collect()
}

fn keys_from_the_future(column: &Column, spent: &[SpentRange]) -> Option<Finding> {
    let scale = id::timescale(Config::cached().epoch_ms);
    let future = id::floor(lead::future_begins_at(scale.unit_at(clock::unix_ms())?))..=i64::MAX;
    let key = column.lowest(&future, None, spent).ok()??;
    let shard = id::shard(key);
    let local = match Placement::of(shard) {
        Some(placement) => placement.is_local().then(|| LocalShard::of(shard)),
        None => (shard == id::Shard::ZERO).then(LocalShard::built_in),
    };
    // A shard that has passed the key is reported itself, if its lead has no good reason.
    if local.and_then(|it| it.last_id()).is_some_and(|last| last >= key) {
        return None;
    }
    let Column { table, name, .. } = column;
    Some(Finding::new(
        Severity::Warning,
        column.describe(),
        format!(
            "it holds keys from the future, from {key} ({}) on: new IDs sort below them, and may one day equal them",
            time::describe(scale.start_of(id::milliseconds(key)))
        ),
        format!(
            "SELECT count(*) FROM {table} WHERE {name} >= {key}; -- if they come from a database with an earlier epoch, \
             load them into one that has it (shardid.set_epoch); otherwise give them new IDs"
        ),
    ))
}
