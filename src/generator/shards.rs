//! The generator of each shard that lives in this database.

use std::ffi::CString;
use std::rc::Rc;

use pgrx::pg_sys::Oid;
use shardid_core::id::{self, Shard};
use shardid_core::spent::Spent;
use shardid_core::state::ShardState;
use shardid_core::tick::Timescale;
use shardid_pg::error::{Error, TIME_OUT_OF_RANGE, WRONG_STATE};
use shardid_pg::{BackendLocal, wait};

use super::{Generator, Source, last_id, read_clock, worker};
use crate::catalog::{self, Placement, citus, map, spent};
use crate::pg::{clock, relation};
use crate::settings;

/// All zeroes until used, so a backend pays only for the pages that it touches.
static GENERATORS: BackendLocal<[Generator; Shard::LIMIT as usize]> =
    BackendLocal::new([const { Generator::new() }; Shard::LIMIT as usize]);
const _: () = assert!(size_of::<Generator>() * Shard::LIMIT as usize <= 1 << 20);

#[inline]
fn generator(shard: Shard) -> &'static Generator {
    &GENERATORS[shard.number() as usize]
}

#[inline(always)]
fn mint(shard: Shard, floor: i64) -> i64 {
    let generator = generator(shard);
    let tick = generator.next_tick(&shard, floor);
    if generator.is_provisional() && shard == Shard::ZERO {
        BuiltIn::keep_above(tick);
    }
    last_id::remember(id::from_tick(tick, shard))
}

/// The shard of `next_id()`. On a Citus worker, that is its own number in the place of 0.
#[inline]
pub fn default_shard() -> Shard {
    match settings::default_shard() {
        Shard::ZERO => citus::own_number().unwrap_or(Shard::ZERO),
        chosen => chosen,
    }
}

pub fn next_id(shard: Shard) -> i64 {
    mint(shard, 0)
}

/// The merge rule of a hybrid logical clock.
pub fn next_id_after(cause: i64, shard: Shard) -> i64 {
    let scale = prepare(shard);
    let (now, max_skew_ms) = (read_clock(scale), settings::max_skew_ms());
    let ahead_ms = id::milliseconds(cause) - now;
    if ahead_ms > max_skew_ms {
        Error::new(TIME_OUT_OF_RANGE, format!("ID {cause} is {ahead_ms} ms ahead of the clock"))
            .detail(format!("shardid.max_skew allows {max_skew_ms} ms."))
            .hint("Check that the server that minted it has the right time and the same epoch.")
            .raise();
    }
    let floor = id::tick_above(cause, shard);
    // To pass an ID of a higher shard takes the next millisecond, which may be one too far.
    if scale.lead_ms(floor, now) > max_skew_ms {
        wait::sleep_micros(scale.wait_micros(
            scale.unit_of(floor),
            clock::unix_micros(),
            max_skew_ms,
        ));
    }
    mint(shard, floor)
}

/// Raises unless this database may mint for `shard`.
pub fn prepare(shard: Shard) -> Timescale {
    generator(shard).prepare(&shard)
}

/// Makes the shard's later ticks higher than `tick`. A rollback does not undo it.
pub fn advance_past(shard: Shard, tick: i64) {
    generator(shard).advance_past(&shard, tick);
}

/// The sequence in the shard's schema, whoever owns the shard.
pub fn own_sequence(shard: Shard) -> Option<Oid> {
    relation::find(&CString::new(shard.schema_name()).expect("the name has no NUL"), c"id_seq")
}

/// What shard 0 mints from until it has a row in the map.
pub fn built_in_sequence() -> Oid {
    catalog::table(c"id_seq")
}

impl Source for Shard {
    fn find(&self) -> Oid {
        let shard = *self;
        if let Some(published) = citus::published() {
            return worker::find(shard, &published);
        }
        let sequence = own_sequence(shard);
        let Some(placement) = Placement::of(shard) else {
            // A schema with no row has taken over before, and the built-in generator is behind it.
            if shard == Shard::ZERO && sequence.is_none() {
                return built_in_sequence();
            }
            map::unknown_shard(shard).raise();
        };
        if !placement.is_local() && placement.state != ShardState::Handover {
            Error::new(
                WRONG_STATE,
                format!("shard {shard} lives on server \"{}\"", placement.server),
            )
            .hint("Mint there, or call next_id_for(key) on the coordinator.")
            .raise();
        }
        if !placement.is_active() {
            Error::handed_over(shard).raise();
        }
        sequence.unwrap_or_else(|| {
            Error::new(WRONG_STATE, format!("cannot mint for shard {shard}: sequence {}.id_seq is missing", shard.schema_name()))
                .hint(format!("If it was renamed, rename it back. If it was dropped, run: SELECT shardid.create_shard({shard});"))
                .raise()
        })
    }

    #[inline]
    fn timescale(&self, database_epoch_ms: i64) -> Timescale {
        id::timescale(database_epoch_ms)
    }

    fn spent(&self) -> Option<Rc<Spent>> {
        spent::of(*self)
    }

    fn describe(&self) -> String {
        format!("shard {self}")
    }
}

/// Shard 0's built-in sequence, even after its schema has taken over.
struct BuiltIn;

impl BuiltIn {
    /// While the schema is uncommitted, a rollback could put the built-in generator back in charge.
    #[cold]
    fn keep_above(tick: i64) {
        static GENERATOR: BackendLocal<Generator> = BackendLocal::new(Generator::new());
        GENERATOR.advance_past(&Self, tick);
    }
}

impl Source for BuiltIn {
    fn find(&self) -> Oid {
        built_in_sequence()
    }

    fn timescale(&self, database_epoch_ms: i64) -> Timescale {
        Shard::ZERO.timescale(database_epoch_ms)
    }

    fn describe(&self) -> String {
        Shard::ZERO.describe()
    }
}
