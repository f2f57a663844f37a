//! Minting in the transaction that sets the epoch.
//!
//! A rollback restores the old epoch, on which ticks of the new one could lie years ahead.
//! So the sequences get new files, which the same rollback discards.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use shardid_core::id::Shard;
use shardid_pg::BackendLocal;

use super::shards;
use crate::pg::sequence::{self, Definition};
use crate::pg::transaction::{self, Serial};

static SET_IN: BackendLocal<Cell<Serial>> = BackendLocal::new(Cell::new(Serial::NEVER));
/// Each sequence renewed in that transaction, with the file that it was given.
static RENEWED: BackendLocal<RefCell<BTreeSet<(u32, u32)>>> =
    BackendLocal::new(RefCell::new(BTreeSet::new()));

/// None of the shards has minted, and the caller's lock keeps others from starting.
pub fn begin(local_shards: impl Iterator<Item = Shard>) {
    if SET_IN.replace(transaction::serial()) != transaction::serial() {
        RENEWED.borrow_mut().clear();
    }
    for oid in local_shards.filter_map(shards::own_sequence).chain([shards::built_in_sequence()]) {
        sequence::renew(oid);
        let renewed = sequence::inspect(oid).map(|(definition, _)| identity(&definition));
        RENEWED.borrow_mut().extend(renewed);
    }
}

/// Whether the sequence's file is one that goes only if this transaction's epoch does.
pub fn has_renewed(sequence: &Definition) -> bool {
    SET_IN.get() == transaction::serial() && RENEWED.borrow().contains(&identity(sequence))
}

/// False again after a rollback to a savepoint before `set_epoch`, which discards the new files.
pub fn is_uncommitted() -> bool {
    SET_IN.get() == transaction::serial()
        && sequence::inspect(shards::built_in_sequence()).is_some_and(|(it, _)| it.is_rewritten)
}

fn identity(sequence: &Definition) -> (u32, u32) {
    (sequence.oid.to_u32(), sequence.file_number.to_u32())
}
