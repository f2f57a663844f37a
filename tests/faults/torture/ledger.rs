//! The record of every acknowledged ID, kept outside the database.

use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub const SHARDS: usize = 4;

#[derive(Default)]
pub struct Ledger {
    ids: Mutex<Vec<i64>>,
    shards: [Mutex<Promise>; SHARDS],
    transactions: AtomicUsize,
}

/// What holds for the IDs of a transaction that begins now.
#[derive(Clone, Default)]
pub struct Promise {
    shard: usize,
    /// Counts the beginnings and ends of rewinds. IDs rise only within an even era.
    era: usize,
    above: i64,
    spent: Vec<RangeInclusive<i64>>,
}

impl Ledger {
    pub fn promise(&self, shard: usize) -> Promise {
        Promise { shard, ..self.shards[shard].lock().unwrap().clone() }
    }

    /// Checks IDs as they arrive, whether or not they will be committed.
    pub fn check(&self, Promise { shard, era, above, spent }: &Promise, ids: &[i64]) {
        let may_fall = self.promise(*shard).era != *era;
        assert!(
            may_fall || ids[0] > *above,
            "shard {shard} minted {} after {above} was acknowledged",
            ids[0]
        );
        assert!(ids.is_sorted_by(|a, b| a < b), "shard {shard} fell within one transaction");
        assert!(
            ids.iter().all(|id| (id >> 10) & 8191 == *shard as i64),
            "an ID is not of shard {shard}"
        );
        for range in spent {
            let next = ids.get(ids.partition_point(|id| id < range.start()));
            assert!(
                next.is_none_or(|id| id > range.end()),
                "shard {shard} minted {next:?}, which is spent"
            );
        }
    }

    pub fn acknowledge(&self, promise: &Promise, ids: &[i64]) {
        let mut now = self.shards[promise.shard].lock().unwrap();
        if now.era == promise.era && now.era.is_multiple_of(2) {
            now.above = now.above.max(*ids.last().unwrap());
        }
        drop(now);
        self.ids.lock().unwrap().extend(ids);
        self.transactions.fetch_add(1, SeqCst);
    }

    /// Lets the shard fall while `rewind` runs, which returns the IDs that it spent.
    pub fn rewinding(&self, shard: usize, rewind: impl FnOnce() -> RangeInclusive<i64>) {
        let begin_era = |spent: Option<RangeInclusive<i64>>| {
            let mut now = self.shards[shard].lock().unwrap();
            (now.era, now.above) = (now.era + 1, 0);
            now.spent.extend(spent);
        };
        begin_era(None);
        begin_era(Some(rewind()));
    }

    pub fn rewinds(&self) -> usize {
        (0..SHARDS).map(|shard| self.promise(shard).spent.len()).sum()
    }

    pub fn transactions(&self) -> usize {
        self.transactions.load(SeqCst)
    }

    pub fn count(&self) -> usize {
        self.ids.lock().unwrap().len()
    }

    pub fn assert_distinct(&self) {
        let mut ids = self.ids.lock().unwrap();
        ids.sort_unstable();
        assert_eq!(ids.windows(2).find(|pair| pair[0] == pair[1]), None, "an ID was issued twice");
    }
}
