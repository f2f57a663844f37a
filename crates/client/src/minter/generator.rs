//! The tick rule on one atomic number, within the times of a lease.
//!
//! No ID repeats because each is stamped between the lease's `not_before` and its expiry, and the
//! database gives no two holders of a number times that overlap. That needs no clock to be right.
//! The monotonic clock only stops a holder whose wall clock is behind from minting on and on.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use shardid_core::layout::Layout;
use shardid_core::lease::first_unit_from;
use shardid_core::tick::{Attempt, Refusal, Timescale};

use super::MinterOptions;
use super::lease::{Expiry, Terms, unix_micros};
use crate::error::{Error, Result};

/// Below any tick, and below the -1 that precedes the first.
const CLOSED: i64 = i64::MIN;

#[derive(Debug)]
pub struct Generator {
    pub layout: Layout,
    pub node: i64,
    scale: Timescale,
    max_lead_ms: i64,
    max_skew_ms: i64,
    /// The last tick that was minted or observed.
    tick: AtomicI64,
    /// The first unit that may not be stamped. It only rises, so an old value is a safe one.
    end_unit: AtomicI64,
    began: Instant,
    /// How long after `began` the lease ends.
    lasts_ms: AtomicU64,
}

impl Generator {
    pub fn new(terms: &Terms, options: &MinterOptions) -> Self {
        let scale = terms.layout.timescale();
        let milliseconds = |it: Duration| i64::try_from(it.as_millis()).unwrap_or(i64::MAX);
        let first_unit = first_unit_from(terms.not_before_ms, scale);
        let first_tick = first_unit.saturating_mul(1 << scale.counter_bits);
        let generator = Self {
            layout: terms.layout,
            node: terms.node,
            scale,
            max_lead_ms: milliseconds(options.max_lead),
            max_skew_ms: milliseconds(options.max_skew),
            tick: AtomicI64::new(first_tick - 1),
            end_unit: AtomicI64::new(0),
            began: Instant::now(),
            lasts_ms: AtomicU64::new(0),
        };
        generator.extend(terms.expiry);
        generator
    }

    pub fn extend(&self, expiry: Expiry) {
        let lasts = expiry.deadline.saturating_duration_since(self.began);
        self.end_unit.fetch_max(first_unit_from(expiry.unix_ms, self.scale), Relaxed);
        self.lasts_ms.fetch_max(lasts.as_millis() as u64, Relaxed);
    }

    /// Ends minting for good, and returns the last time that can have been stamped.
    pub fn close(&self) -> i64 {
        let last_unit = self.scale.unit_of(self.tick.swap(CLOSED, Relaxed));
        self.scale.start_of(last_unit.min(self.end_unit.load(Relaxed) - 1))
    }

    #[inline]
    pub fn next_id(&self) -> Result<i64> {
        let mut waited_for = None;
        loop {
            let last = self.tick.load(Relaxed);
            if last == CLOSED || self.has_expired() {
                return Err(self.ended());
            }
            let (now, micros) = self.read_clock()?;
            let attempt = Attempt { now, floor: 0, max_lead_ms: self.max_lead_ms, waited_for };
            match self.scale.advance(last, attempt) {
                Ok(tick) if self.scale.unit_of(tick) >= self.end_unit.load(Relaxed) => {
                    return Err(self.past_expiry(self.scale.unit_of(tick)));
                }
                Ok(tick) => {
                    if self.tick.compare_exchange(last, tick, Relaxed, Relaxed).is_ok() {
                        return Ok(self.layout.from_tick(tick, self.node));
                    }
                }
                Err(Refusal::Wait { unit }) => {
                    sleep_micros(self.scale.wait_micros(unit, micros, self.max_lead_ms));
                    waited_for = Some(unit);
                }
                Err(Refusal::Exhausted) => return Err(self.out_of_range(micros / 1000)),
            }
        }
    }

    pub fn observe(&self, id: i64) -> Result<()> {
        let (seen, (now, micros)) = (self.layout.decode(id), self.read_clock()?);
        let floor = self.layout.tick_above(seen, self.node);
        if floor.is_some_and(|floor| floor - 1 <= self.tick.load(Relaxed)) {
            return Ok(());
        }
        let ahead_ms = seen.unix_ms.saturating_sub(self.scale.start_of(now));
        let Some(floor) = floor.filter(|_| ahead_ms <= self.max_skew_ms) else {
            return Err(Error::Skew { id, ahead: Duration::from_millis(ahead_ms.unsigned_abs()) });
        };
        // To pass an ID of a higher node can take the next unit, which its minter might refuse in turn.
        if self.scale.lead_ms(floor, now) > self.max_skew_ms {
            let unit = self.scale.unit_of(floor);
            sleep_micros(self.scale.wait_micros(unit, micros, self.max_skew_ms));
        }
        let raised = |last: i64| (last != CLOSED).then(|| last.max(floor - 1));
        self.tick.fetch_update(Relaxed, Relaxed, raised).map(drop).map_err(|_| self.ended())
    }

    #[inline]
    fn has_expired(&self) -> bool {
        self.began.elapsed() >= Duration::from_millis(self.lasts_ms.load(Relaxed))
    }

    /// The wall clock, as a unit of the layout and in Unix microseconds.
    #[inline]
    fn read_clock(&self) -> Result<(i64, i64)> {
        let micros = unix_micros(SystemTime::now());
        let unix_ms = micros.div_euclid(1000);
        Ok((self.scale.unit_at(unix_ms).ok_or_else(|| self.out_of_range(unix_ms))?, micros))
    }

    fn ended(&self) -> Error {
        Error::LeaseEnded { node: self.node }
    }

    #[cold]
    fn past_expiry(&self, unit: i64) -> Error {
        let excess_ms = (unit - self.end_unit.load(Relaxed)).saturating_mul(self.scale.unit_ms);
        Error::Clock(format!(
            "the next ID would be stamped {excess_ms} ms after the lease of node {} expires\n\
             HINT: Check this machine's clock against the database's, and that the database is up.",
            self.node
        ))
    }

    #[cold]
    fn out_of_range(&self, unix_ms: i64) -> Error {
        Error::Clock(format!(
            "the layout has no ID left for the clock, at Unix ms {unix_ms}: it runs from {} to {}",
            self.scale.epoch_ms,
            self.scale.end_ms()
        ))
    }
}

fn sleep_micros(micros: i64) {
    thread::sleep(Duration::from_micros(micros.unsigned_abs()));
}
