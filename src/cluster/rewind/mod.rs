//! Returning a shard that ran ahead to the clock.
//!
//! One transaction records the IDs to skip and gives the sequence a new, lower file, so a rollback,
//! a crash or a standby has both or neither.

mod first_id;
mod libraries;
pub mod transfer;

use shardid_core::id::{self, Shard};
use shardid_pg::error::{Error, INVALID_ARGUMENT, WRONG_STATE};
use shardid_pg::{context, settings, spi};

use super::lock_retry;
use crate::catalog;
use crate::catalog::spent::{self, SpentRange};
use crate::generator::lead::SoundLead;
use crate::generator::{self, Source, shards};
use crate::pg::{rewinding, sequence};
use crate::{rights, time};

pub fn rewind(shard: Shard, first_future_id: Option<i64>) {
    rights::require_administrator_of_this_node(&format!("rewind shard {shard}"));
    context::require_writable(c"rewind()");
    require_fresh_snapshots(shard);
    if let Some(id) = first_future_id.filter(|id| *id < 0 || id::shard(*id) != shard) {
        let owner = if id < 0 { "no shard".into() } else { format!("shard {}", id::shard(id)) };
        refusal(shard, &format!("{id} is an ID of {owner}"))
            .hint("Give the first ID that this shard minted while the clock was ahead.")
            .raise();
    }

    let locked = format!("shard {shard} and view shardid.spent");
    let sequence = lock_retry::here_in(&shard.schema_name(), &locked, || lock(shard));
    let scale = shards::prepare(shard);
    let last =
        sequence::inspect(sequence).and_then(|(_, last)| last).unwrap_or(0).min(id::MAX_TICK);
    let sound = SoundLead::of(shard, scale, generator::read_clock(scale));
    if !sound.is_far_exceeded_by(last) {
        pgrx::notice!("shard {shard} is not ahead of the clock, so it needs no rewind");
        return;
    }

    libraries::require_one(shard);

    // What the shard minted before the clock went wrong lies at or below this.
    let resume_at = sound.highest_tick();
    let future = id::from_tick(resume_at + 1, shard)..=id::from_tick(last, shard);
    spi::use_fresh_snapshots();
    let first_id = first_id::choose(shard, first_future_id, &future);
    let last_id = *future.end();

    spi::run(&SpentRange { shard, first_id, last_id }.insert_statement(), &[]);
    spent::announce();
    rewinding::set_back(sequence, resume_at);

    let (from_ms, until_ms) = (id::milliseconds(first_id), id::milliseconds(last_id) + 1);
    pgrx::notice!(
        "shard {shard} is back at the clock; at {} it will skip IDs {first_id} to {last_id}, which puts it {} ahead",
        time::describe(scale.start_of(from_ms)),
        time::interval(until_ms - from_ms)
    );
}

/// Waits for dumps and other rewinds, and then for the shard's minters. Returns its sequence.
fn lock(shard: Shard) -> pgrx::pg_sys::Oid {
    rewinding::lock_out_others(catalog::table(spent::SPENT));
    loop {
        let sequence = shard.find();
        rewinding::lock_out_others(sequence);
        // While we waited, shard 0 may have got its schema, or the shard may have left.
        if shard.find() == sequence {
            return sequence;
        }
    }
}

/// An older snapshot would miss the rows of the minters that we waited for.
fn require_fresh_snapshots(shard: Shard) {
    if !context::is_read_committed() {
        let level = settings::get(c"transaction_isolation");
        Error::new(WRONG_STATE, format!("cannot rewind shard {shard} at isolation level {level}"))
            .hint("Start the transaction with: BEGIN ISOLATION LEVEL READ COMMITTED;")
            .raise();
    }
}

fn refusal(shard: Shard, reason: &str) -> Error {
    Error::new(INVALID_ARGUMENT, format!("cannot rewind shard {shard}: {reason}"))
}
