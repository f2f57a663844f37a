//! The state of the shards that live in this database.

use shardid_core::id::{self, Shard};

use super::lead::SoundLead;
use super::{shards, worker};
use crate::catalog::{Config, Placement, citus};
use crate::pg::clock;
use crate::pg::sequence::{self, Definition};

pub struct LocalShard {
    pub shard: Shard,
    /// `None` for shard 0 on its built-in generator, and for a Citus worker's number.
    pub schema_name: Option<String>,
    /// `None` if the sequence is missing.
    pub sequence: Option<Definition>,
    pub last_tick: Option<i64>,
}

impl LocalShard {
    pub fn all() -> Vec<Self> {
        if citus::is_worker() {
            let own = citus::own_number().map(|own| Self::new(own, None, Some(worker::sequence())));
            return Vec::from_iter(own);
        }
        let map = Placement::all();
        let built_in =
            map.first().is_none_or(|first| first.shard != Shard::ZERO).then(Self::built_in);
        built_in
            .into_iter()
            .chain(map.iter().filter(|row| row.is_local()).map(|row| Self::of(row.shard)))
            .collect()
    }

    pub fn of(shard: Shard) -> Self {
        Self::new(shard, Some(shard.schema_name()), shards::own_sequence(shard))
    }

    pub fn built_in() -> Self {
        Self::new(Shard::ZERO, None, Some(shards::built_in_sequence()))
    }

    fn new(shard: Shard, schema_name: Option<String>, sequence: Option<pgrx::pg_sys::Oid>) -> Self {
        pgrx::check_for_interrupts!();
        let (sequence, last_tick) = sequence.and_then(sequence::inspect).unzip();
        Self { shard, schema_name, sequence, last_tick: last_tick.flatten() }
    }

    pub fn last_id(&self) -> Option<i64> {
        self.last_tick
            .filter(|tick| (0..=id::MAX_TICK).contains(tick))
            .map(|tick| id::from_tick(tick, self.shard))
    }

    /// Whether it leads the clock by more than anything but a wrong clock explains.
    pub fn has_run_ahead(&self) -> bool {
        let scale = id::timescale(Config::cached().epoch_ms);
        let sound = SoundLead::of(self.shard, scale, clock::unix_ms() - scale.epoch_ms);
        self.last_tick.is_some_and(|tick| sound.is_far_exceeded_by(tick))
    }

    /// How far the shard is ahead of the clock, or zero.
    pub fn lead_ms(&self) -> i64 {
        let scale = id::timescale(Config::cached().epoch_ms);
        self.last_tick
            .map_or(0, |tick| scale.lead_ms(tick, clock::unix_ms() - scale.epoch_ms).max(0))
    }
}
