//! The ticks that a shard used while it ran ahead, and must skip when their time comes.

use std::ops::RangeInclusive;

use crate::tick::Timescale;

/// Ranges of ticks in rising order, of which no two touch.
#[derive(Debug, Default)]
pub struct Spent(Vec<RangeInclusive<i64>>);

impl FromIterator<RangeInclusive<i64>> for Spent {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<i64>>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_by_key(|range| *range.start());
        ranges.dedup_by(|later, earlier| {
            let touches = *later.start() <= earlier.end().saturating_add(1);
            if touches {
                *earlier = *earlier.start()..=*earlier.end().max(later.end());
            }
            touches
        });
        Self(ranges)
    }
}

impl Spent {
    /// The lowest tick from `tick` on that is not spent. It may lie past the end of the epoch.
    pub fn skip(&self, tick: i64) -> i64 {
        match self.0.get(self.0.partition_point(|range| *range.end() < tick)) {
            Some(range) if range.contains(&tick) => range.end().saturating_add(1),
            _ => tick,
        }
    }

    /// How far ahead of a sound clock skipping can have put a shard that otherwise leads by
    /// `lead_ms` at most. A range counts for as long again after its end, because the IDs
    /// minted while the clock crossed it lie beyond it.
    pub fn leap_ms(&self, scale: Timescale, now: i64, lead_ms: i64) -> i64 {
        self.0.iter().fold(0, |leap_ms: i64, range| {
            let (begins_in, ends_in) =
                (scale.lead_ms(*range.start(), now), scale.lead_ms(*range.end(), now));
            let width_ms = ends_in.saturating_sub(begins_in).saturating_add(scale.unit_ms);
            let counts = begins_in <= lead_ms.saturating_add(leap_ms) && ends_in >= -width_ms;
            leap_ms.saturating_add(if counts { width_ms } else { 0 })
        })
    }
}
