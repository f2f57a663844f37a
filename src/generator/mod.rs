//! Minting: the tick rule applied to a sequence, with pacing and the clock's checks.

mod clock_checks;
pub mod epoch;
pub mod jumps;
pub mod last_id;
mod lastval;
pub mod lead;
pub mod new_epoch;
pub mod sequence_checks;
pub mod shards;
pub mod status;
pub mod worker;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pgrx::pg_sys::Oid;
use shardid_core::spent::Spent;
use shardid_core::tick::{Attempt, Refusal, Timescale};
use shardid_pg::error::{Error, TIME_OUT_OF_RANGE};
use shardid_pg::wait;

use crate::catalog::{self, Config, citus};
use crate::pg::relation::{self, Lock};
use crate::pg::sequence::Handle;
use crate::pg::transaction::{self, Serial};
use crate::pg::{clock, durability, invalidation};
use crate::{settings, time};

/// Where a generator's ticks come from.
pub trait Source {
    /// Finds the sequence in the catalog, or raises why this backend may not mint from it.
    /// The answer is kept until a schema, a sequence or a watched relation changes.
    fn find(&self) -> Oid;

    /// How time is counted, given the database's epoch.
    fn timescale(&self, database_epoch_ms: i64) -> Timescale;

    /// The ticks that it must skip. The answer is kept as long as that of `find`.
    fn spent(&self) -> Option<Rc<Spent>> {
        None
    }

    /// What to call it in an error.
    fn describe(&self) -> String;
}

/// One backend's generator over one sequence.
pub struct Generator {
    handle: Handle,
    database_epoch_ms: Cell<i64>,
    /// The last tick taken from a sequence that was itself uncommitted. A subtransaction
    /// can roll that sequence back and keep the ID, so the transaction's later ticks stay above it.
    provisional: Cell<(Serial, i64)>,
    /// Never borrowed across a call into PostgreSQL.
    spent: RefCell<Option<Rc<Spent>>>,
    /// Citus may commit a row on another node before the transaction that minted its ID commits here.
    has_citus: Cell<bool>,
}

impl Generator {
    pub const fn new() -> Self {
        Self {
            handle: Handle::unbound(),
            database_epoch_ms: Cell::new(0),
            provisional: Cell::new((Serial::NEVER, 0)),
            spent: RefCell::new(None),
            has_citus: Cell::new(false),
        }
    }

    /// Raises unless this backend may mint from `source` now. That holds until the transaction ends
    /// against anyone who locks the sequence before changing it.
    #[inline(always)]
    pub fn prepare(&self, source: &impl Source) -> Timescale {
        while !self.handle.prepare() {
            self.bind(source);
        }
        source.timescale(self.database_epoch_ms.get())
    }

    #[cold]
    fn bind(&self, source: &impl Source) {
        pgrx::check_for_interrupts!();
        invalidation::accept();
        let generation = invalidation::generation();
        // `set_epoch` waits for this lock and then refuses if anything was minted. Only a
        // binding that has minted outlives the lock, so none ever uses an old epoch.
        relation::lock(catalog::table(catalog::CONFIG), Lock::RowShare);
        let epoch_ms = Config::read().epoch_ms;
        let scale = source.timescale(epoch_ms);
        if scale != source.timescale(self.database_epoch_ms.replace(epoch_ms)) {
            // A tick of another epoch could lie years ahead on this one.
            self.provisional.set((Serial::NEVER, 0));
        }
        // A rewind that commits after this ends the generation before we have the sequence's lock.
        self.spent.replace(source.spent());
        self.has_citus.set(citus::has_nodes());
        self.handle.bind(source.find(), generation, |definition| {
            sequence_checks::require(definition, scale.max_tick(), &source.describe())
        });
    }

    /// Mints a tick no lower than `floor`.
    #[inline(always)]
    pub fn next_tick(&self, source: &impl Source, floor: i64) -> i64 {
        let mut waited_for = None;
        loop {
            let scale = self.prepare(source);
            clock_checks::require_accurate_clock();
            let attempt = Attempt {
                now: read_clock(scale),
                floor,
                max_lead_ms: settings::max_lead_ms(),
                waited_for,
            };
            let lead_limit_ms = clock_checks::lead_limit_ms();
            let provisional = self.provisional_tick();
            let step = |last: i64| {
                let last = last.max(provisional);
                if lead_limit_ms.is_some_and(|limit| {
                    self.unexplained_lead_ms(scale, last, attempt.now, limit) > limit
                }) {
                    return Err(Obstacle::ClockBehind { last });
                }
                let tick = scale.advance(last, attempt).map_err(Obstacle::Refused)?;
                match self.spent.borrow().as_deref() {
                    None => Ok(tick),
                    Some(spent) => Some(spent.skip(tick))
                        .filter(|tick| *tick <= scale.max_tick())
                        .ok_or(Obstacle::Refused(Refusal::Exhausted)),
                }
            };
            match self.handle.advance(step, |tick| scale.reservation(tick)) {
                Ok(tick) => {
                    if self.handle.is_new() {
                        self.provisional.set((transaction::serial(), tick));
                    } else if self.has_citus.get() {
                        durability::secure_now();
                    }
                    return tick;
                }
                Err(obstacle) => waited_for = obstacle.overcome(self, source, scale),
            }
        }
    }

    /// Makes every later tick higher than `tick`, durably and without regard to the clock.
    pub fn advance_past(&self, source: &impl Source, tick: i64) {
        let scale = self.prepare(source);
        let advanced = self.handle.advance(
            |last| if tick > scale.max_tick() { Err(()) } else { Ok(last.max(tick)) },
            |tick| scale.reservation(tick),
        );
        advanced.unwrap_or_else(|()| exhausted(source, scale));
    }

    /// Whether the sequence last minted from is still uncommitted.
    #[inline]
    pub fn is_provisional(&self) -> bool {
        self.handle.is_new()
    }

    /// The lead, less what comes of skipping spent ticks: that is no fault of the clock.
    fn unexplained_lead_ms(&self, scale: Timescale, last: i64, now: i64, limit_ms: i64) -> i64 {
        let spent = self.spent.borrow();
        scale.lead_ms(last, now) - spent.as_ref().map_or(0, |it| it.leap_ms(scale, now, limit_ms))
    }

    #[inline]
    fn provisional_tick(&self) -> i64 {
        let (serial, tick) = self.provisional.get();
        if serial == transaction::serial() { tick } else { 0 }
    }
}

enum Obstacle {
    Refused(Refusal),
    ClockBehind { last: i64 },
}

impl Obstacle {
    /// Raises an error, or returns so that the caller tries again, with the unit it has earned.
    #[cold]
    fn overcome(
        self,
        generator: &Generator,
        source: &impl Source,
        scale: Timescale,
    ) -> Option<i64> {
        match self {
            Self::Refused(Refusal::Exhausted) => exhausted(source, scale),
            Self::Refused(Refusal::Wait { unit }) => {
                wait::sleep_micros(scale.wait_micros(
                    unit,
                    clock::unix_micros(),
                    settings::max_lead_ms(),
                ));
                Some(unit)
            }
            Self::ClockBehind { last } => {
                // Read again: the first reading may only have gone stale while we waited for the page.
                let (now, limit_ms) = (read_clock(scale), settings::explainable_lead_ms());
                clock_checks::require_small_lead(
                    generator.unexplained_lead_ms(scale, last, now, limit_ms),
                    &source.describe(),
                );
                None
            }
        }
    }
}

/// The clock in the scale's units, or an error if it has jumped or is outside the range.
#[inline]
pub fn read_clock(scale: Timescale) -> i64 {
    let now_ms = clock::unix_ms();
    jumps::require_none(now_ms);
    scale.unit_at(now_ms).unwrap_or_else(|| {
        out_of_range("the clock's time", now_ms, scale)
            .hint("Check the server's clock and SELECT shardid.epoch();")
            .raise()
    })
}

#[cold]
pub fn out_of_range(what: &str, unix_ms: i64, scale: Timescale) -> Error {
    let side =
        if unix_ms < scale.epoch_ms { "before the epoch" } else { "past the end of the epoch" };
    Error::new(TIME_OUT_OF_RANGE, format!("{what} {} is {side}", time::describe(unix_ms)))
        .detail(range_of(scale))
}

fn exhausted(source: &impl Source, scale: Timescale) -> ! {
    Error::new(TIME_OUT_OF_RANGE, format!("{} has reached the end of the epoch", source.describe()))
        .detail(range_of(scale))
        .raise()
}

fn range_of(scale: Timescale) -> String {
    format!(
        "IDs cover the time from {} until {}.",
        time::describe(scale.epoch_ms),
        time::describe(scale.end_ms())
    )
}
