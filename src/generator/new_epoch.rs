//! Minting in the transaction that sets the epoch.
//!
//! A rollback restores the old epoch, on which ticks of the new one could lie years ahead.
//! So the sequences get new files, which the same rollback discards.

use std::cell::Cell;

use shardid_core::id::Shard;

use super::shards;
use crate::pg::transaction::{self, Serial};
use crate::pg::{BackendLocal, sequence};

static SET_IN: BackendLocal<Cell<Serial>> = BackendLocal::new(Cell::new(Serial::NEVER));

/// None of the shards has minted, and the caller's lock keeps others from starting.
pub fn begin(local_shards: impl Iterator<Item = Shard>) {
    local_shards
        .filter_map(shards::own_sequence)
        .chain([shards::built_in_sequence()])
        .for_each(sequence::renew);
    SET_IN.set(transaction::serial());
}

pub fn is_uncommitted() -> bool {
    SET_IN.get() == transaction::serial()
}
