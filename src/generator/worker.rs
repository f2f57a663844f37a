//! The generator of a Citus worker. It mints for one number of its own, and the coordinator for every shard.

use pgrx::pg_sys::Oid;
use shardid_core::id::Shard;
use shardid_pg::error::{Error, WRONG_STATE};

use crate::catalog::citus::{self, Published};
use crate::{catalog, pg};

/// How to keep a statement's minting on the coordinator.
pub const MINT_ON_COORDINATOR: &str = "Send the statement to the coordinator. If Citus pushed it down from there, select the rows \
     into a temporary table first, and insert from that.";

/// It is not the built-in sequence of shard 0, which may hold ticks of another epoch.
pub fn sequence() -> Oid {
    catalog::table(c"worker_seq")
}

/// Raises unless this worker may mint for `shard`.
pub fn find(shard: Shard, published: &Published) -> Oid {
    published.lock();
    let Some(own) = citus::own_number().filter(|own| !published.settings.is_taken(*own)) else {
        let detail = citus::own_number().map_or("Its group is above 8,191.".into(), |own| {
            format!("Its number would be {own}, which belongs to a shard or a pool.")
        });
        Error::new(WRONG_STATE, "this Citus worker has no number to mint for")
            .detail(detail)
            .hint(MINT_ON_COORDINATOR)
            .raise();
    };
    if shard != own {
        Error::new(WRONG_STATE, format!("cannot mint for shard {shard} on this Citus worker"))
            .detail(format!(
                "Another node does. This one mints only for {own}, which next_id() uses."
            ))
            .hint(MINT_ON_COORDINATOR)
            .raise();
    }
    // Once it has minted, the epoch is fixed.
    let has_minted = || pg::sequence::inspect(sequence()).is_some_and(|(_, last)| last.is_some());
    if published.is_uncommitted() && !has_minted() {
        Error::new(WRONG_STATE, "this Citus worker cannot mint its first ID in the transaction that changes shardid's settings")
            .detail("A rollback could restore another epoch.")
            .hint("Commit first, then mint.")
            .raise();
    }
    sequence()
}
