//! The ranges of IDs that rewinds have recorded as spent.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::RangeInclusive;
use std::rc::Rc;

use shardid_core::id::{self, Shard};
use shardid_core::spent::Spent;
use shardid_pg::BackendLocal;

use super::config::CONFIG;
use super::tables::table;
use crate::pg::invalidation::{self, Generation};
use crate::pg::relation::{self, Lock};
use crate::pg::scan;

const SPENT_RANGES: &CStr = c"spent_ranges";
/// The view of them. Its lock is what a rewind and `pg_dump` take turns by, since no minter needs it.
pub const SPENT: &CStr = c"spent";

type ByShard = BTreeMap<Shard, Rc<Spent>>;

/// Never borrowed across a call into PostgreSQL.
static CACHED: BackendLocal<RefCell<(Generation, ByShard)>> =
    BackendLocal::new(RefCell::new((Generation::NEVER, BTreeMap::new())));

#[derive(Clone, Copy)]
pub struct SpentRange {
    pub shard: Shard,
    pub first_id: i64,
    pub last_id: i64,
}

impl SpentRange {
    pub fn all() -> Vec<Self> {
        // Release 0.1.0 has no such table.
        if relation::find(c"shardid", SPENT_RANGES).is_none() {
            return Vec::new();
        }
        scan::all(table(SPENT_RANGES), |row| Self {
            shard: row.shard("shard"),
            first_id: row.get("first_id"),
            last_id: row.get("last_id"),
        })
    }

    /// The statement that records it, on any server. It is safe to repeat.
    pub fn insert_statement(self) -> String {
        let Self { shard, first_id, last_id } = self;
        format!(
            "INSERT INTO shardid.spent_ranges VALUES ({shard}, {first_id}, {last_id}) ON CONFLICT DO NOTHING"
        )
    }

    fn ticks(self) -> RangeInclusive<i64> {
        id::to_tick(self.first_id)..=id::to_tick(self.last_id)
    }
}

/// A shard's spent ticks, if it has any. Cached until a change is announced.
pub fn of(shard: Shard) -> Option<Rc<Spent>> {
    let generation = invalidation::generation();
    if CACHED.borrow().0 != generation {
        let mut ranges = SpentRange::all();
        ranges.sort_by_key(|range| range.shard);
        let by_shard = ranges
            .chunk_by(|a, b| a.shard == b.shard)
            .map(|own| (own[0].shard, Rc::new(own.iter().map(|range| range.ticks()).collect())));
        CACHED.replace((generation, by_shard.collect()));
    }
    CACHED.borrow().1.get(&shard).cloned()
}

/// Waits for any rewind to end, and lets no other begin until this transaction does.
pub fn hold_off_rewinds() {
    relation::lock(table(SPENT), Lock::AccessShare);
}

/// Reaches even a connection that last looked before the table existed, and so does not watch it.
pub fn announce() {
    invalidation::announce(table(CONFIG));
}
