//! The record of every acknowledged ID, kept outside the database.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst};

pub const SHARDS: usize = 4;

#[derive(Default)]
pub struct Ledger {
    ids: Mutex<Vec<i64>>,
    highest: [AtomicI64; SHARDS],
    transactions: AtomicUsize,
}

impl Ledger {
    /// What a transaction that begins now must mint above.
    pub fn highest(&self, shard: usize) -> i64 {
        self.highest[shard].load(SeqCst)
    }

    /// Checks IDs as they arrive, whether or not they will be committed.
    pub fn check(shard: usize, above: i64, ids: &[i64]) {
        assert!(ids[0] > above, "shard {shard} minted {} after {above} was acknowledged", ids[0]);
        assert!(ids.is_sorted_by(|a, b| a < b), "shard {shard} fell within one transaction");
        assert!(
            ids.iter().all(|id| (id >> 10) & 8191 == shard as i64),
            "an ID is not of shard {shard}"
        );
    }

    pub fn acknowledge(&self, shard: usize, ids: &[i64]) {
        self.highest[shard].fetch_max(*ids.last().unwrap(), SeqCst);
        self.ids.lock().unwrap().extend(ids);
        self.transactions.fetch_add(1, SeqCst);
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
