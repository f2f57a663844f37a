//! The epoch and the shard count.

use std::cell::Cell;
use std::ffi::CStr;

use shardid_core::id::DEFAULT_EPOCH_MS;
use shardid_pg::BackendLocal;

use super::citus;
use super::tables::table;
use crate::pg::invalidation::{self, Generation};
use crate::pg::scan;
use crate::time;

pub const CONFIG: &CStr = c"config";

#[derive(Clone, Copy, PartialEq)]
pub struct Config {
    pub epoch_ms: i64,
    pub shard_count: Option<i64>,
}

static CACHED: BackendLocal<Cell<Option<(Generation, Config)>>> =
    BackendLocal::new(Cell::new(None));

impl Config {
    /// Cached until the table's trigger announces a change.
    #[inline]
    pub fn cached() -> Self {
        match CACHED.get() {
            Some((generation, config)) if generation == invalidation::generation() => config,
            _ => Self::read(),
        }
    }

    #[inline(never)]
    pub fn read() -> Self {
        let generation = invalidation::generation();
        let config = citus::published().map_or_else(Self::stored, |it| Self {
            epoch_ms: it.settings.epoch_ms,
            shard_count: it.settings.shard_count,
        });
        CACHED.set(Some((generation, config)));
        config
    }

    fn stored() -> Self {
        let stored = scan::all(table(CONFIG), |row| {
            let count = row.nullable::<i32>("shard_count");
            (row.nullable("epoch").map(time::unix_ms), count.map(i64::from))
        });
        let (epoch_ms, shard_count) = stored.into_iter().next().unwrap_or_default();
        Self { epoch_ms: epoch_ms.unwrap_or(DEFAULT_EPOCH_MS), shard_count }
    }
}
