//! How far ahead of a sound clock a shard can be.

use shardid_core::id::Shard;
use shardid_core::tick::Timescale;

use crate::catalog::spent;
use crate::settings;

/// A crash or a mended sequence adds a little to the lead that the settings explain.
const MARGIN_MS: i64 = 1000;

/// What bursts, `next_id_after` and the skipping of spent ranges explain together.
pub struct SoundLead {
    scale: Timescale,
    now: i64,
    ms: i64,
}

impl SoundLead {
    pub fn of(shard: Shard, scale: Timescale, now: i64) -> Self {
        let usual_ms = settings::explainable_lead_ms();
        let leap_ms =
            spent::of(shard).map_or(0, |spent| spent.leap_ms(scale, now, usual_ms + MARGIN_MS));
        Self { scale, now, ms: usual_ms + leap_ms }
    }

    /// Whether only a wrong clock explains `tick`.
    pub fn is_far_exceeded_by(&self, tick: i64) -> bool {
        self.scale.lead_ms(tick, self.now) > self.ms + MARGIN_MS
    }

    /// The highest tick that the shard can have reached, a crash included.
    pub fn highest_tick(&self) -> i64 {
        self.scale.reservation((self.now + self.ms + 1) << self.scale.counter_bits)
    }
}

/// The first millisecond of which a sound clock explains no ID, spent ranges aside.
pub fn future_begins_at(now: i64) -> i64 {
    now + settings::explainable_lead_ms() + MARGIN_MS + 1
}
