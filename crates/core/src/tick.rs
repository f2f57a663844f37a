//! The tick rule. A generator's whole state is one number, `time << counter_bits | counter`,
//! and minting is `tick = max(now << counter_bits, tick + 1)`: a hybrid logical clock.

/// How much time one WAL record reserves. A crash skips what is left of it.
const RESERVATION_MS: i64 = 50;

/// How a layout counts time. `unit_ms` is positive and the two widths total at most 63.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timescale {
    /// Unix milliseconds at which the time field is zero.
    pub epoch_ms: i64,
    pub unit_ms: i64,
    /// Usable bits of the time field: never the ID's sign bit.
    pub time_bits: u32,
    pub counter_bits: u32,
}

/// What one attempt to mint knows besides the last tick.
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    /// The clock, in units since the epoch.
    pub now: i64,
    /// The lowest tick that the caller accepts.
    pub floor: i64,
    pub max_lead_ms: i64,
    /// The unit of time that this caller has just waited for.
    pub waited_for: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The counter is full and the lead is used up: wait for this unit, then try again.
    Wait { unit: i64 },
    /// No tick is left in the format.
    Exhausted,
}

impl Timescale {
    #[inline]
    pub const fn max_tick(&self) -> i64 {
        i64::MAX >> (63 - self.time_bits - self.counter_bits)
    }

    /// The first Unix millisecond past the range.
    pub fn end_ms(&self) -> i64 {
        self.start_of(self.unit_of(self.max_tick()).saturating_add(1))
    }

    #[inline]
    pub fn unit_of(&self, tick: i64) -> i64 {
        tick >> self.counter_bits
    }

    /// The Unix millisecond at which a unit begins.
    pub fn start_of(&self, unit: i64) -> i64 {
        unit.saturating_mul(self.unit_ms).saturating_add(self.epoch_ms)
    }

    /// The unit in which a clock reading falls, or `None` outside the range.
    #[inline]
    pub fn unit_at(&self, unix_ms: i64) -> Option<i64> {
        let elapsed = unix_ms.checked_sub(self.epoch_ms).filter(|elapsed| *elapsed >= 0)?;
        Some(elapsed / self.unit_ms).filter(|unit| unit >> self.time_bits == 0)
    }

    /// How far `tick` is ahead of unit `now`; negative if behind.
    #[inline]
    pub fn lead_ms(&self, tick: i64, now: i64) -> i64 {
        self.unit_of(tick).saturating_sub(now).saturating_mul(self.unit_ms)
    }

    /// The tick that follows `last`.
    ///
    /// Only a full counter can make a caller wait, and a wait earns the one unit waited
    /// for. So the lead stops growing at `max_lead_ms`, and a clock set back an hour
    /// slows minting to the format's rate instead of stopping it for an hour.
    #[inline]
    pub fn advance(&self, last: i64, attempt: Attempt) -> Result<i64, Refusal> {
        let lowest = (attempt.now << self.counter_bits).max(attempt.floor);
        if last >= self.max_tick() || lowest > self.max_tick() {
            return Err(Refusal::Exhausted);
        }
        if lowest > last {
            return Ok(lowest);
        }
        let tick = last + 1;
        let unit = self.unit_of(tick);
        let carries = unit != self.unit_of(last);
        if carries
            && self.lead_ms(tick, attempt.now) > attempt.max_lead_ms
            && attempt.waited_for != Some(unit)
        {
            return Err(Refusal::Wait { unit });
        }
        Ok(tick)
    }

    /// How long to wait for `unit`: until it is within the lead, but one unit at most.
    pub fn wait_micros(&self, unit: i64, unix_micros: i64, max_lead_ms: i64) -> i64 {
        let allowed_at = self.start_of(unit.saturating_sub(max_lead_ms / self.unit_ms));
        allowed_at
            .saturating_mul(1000)
            .saturating_sub(unix_micros)
            .clamp(0, self.unit_ms.saturating_mul(1000))
    }

    /// The tick to write to the WAL when minting `tick`, so that later ones need no record.
    pub fn reservation(&self, tick: i64) -> i64 {
        let units = (RESERVATION_MS / self.unit_ms).max(1);
        tick.saturating_add(units.saturating_mul(1 << self.counter_bits)).min(self.max_tick())
    }
}
