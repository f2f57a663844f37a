//! The `shardid.*` settings.

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};
use shardid_core::id::Shard;

use crate::pg;

#[derive(Clone, Copy, PartialEq, PostgresGucEnum)]
pub enum OnClockBehind {
    #[name = c"continue"]
    Continue,
    #[name = c"error"]
    Error,
}

static DEFAULT_SHARD: GucSetting<i32> = GucSetting::<i32>::new(0);
static LASTVAL: GucSetting<bool> = GucSetting::<bool>::new(true);
static MAX_LEAD_MS: GucSetting<i32> = GucSetting::<i32>::new(1000);
static MAX_SKEW_MS: GucSetting<i32> = GucSetting::<i32>::new(2000);
static ON_CLOCK_BEHIND: GucSetting<OnClockBehind> =
    GucSetting::<OnClockBehind>::new(OnClockBehind::Continue);

pub fn define() {
    GucRegistry::define_int_guc(
        c"shardid.default_shard",
        c"The shard for which next_id() mints.",
        c"",
        &DEFAULT_SHARD,
        0,
        Shard::LIMIT as i32 - 1,
        GucContext::Userset,
        GucFlags::default(),
    );
    GucRegistry::define_bool_guc(
        c"shardid.lastval",
        c"Whether lastval() gives the ID that an INSERT or COPY minted.",
        c"",
        &LASTVAL,
        GucContext::Userset,
        GucFlags::default(),
    );
    for (name, meaning, setting) in [
        (c"shardid.max_lead", c"How far a burst may run a shard ahead of the clock.", &MAX_LEAD_MS),
        (
            c"shardid.max_skew",
            c"How far ahead of the clock an ID given to next_id_after() may be.",
            &MAX_SKEW_MS,
        ),
    ] {
        GucRegistry::define_int_guc(
            name,
            meaning,
            c"",
            setting,
            0,
            i32::MAX,
            GucContext::Suset,
            GucFlags::UNIT_MS,
        );
    }
    GucRegistry::define_enum_guc(
        c"shardid.on_clock_behind",
        c"Whether to mint while a shard leads the clock by more than max_lead plus max_skew.",
        c"",
        &ON_CLOCK_BEHIND,
        GucContext::Suset,
        GucFlags::default(),
    );
    pg::optional_duration::MAX_CLOCK_ERROR.define(
        c"shardid.max_clock_error",
        c"Refuse to mint while the kernel's bound on its clock's error is above this.",
    );
    pg::optional_duration::MAX_JUMP.define(
        c"shardid.max_jump",
        c"Refuse to mint once the clock has stepped forward by more than this.",
    );
    shardid_pg::settings::reserve_prefix(c"shardid");
}

#[inline]
pub fn default_shard() -> Shard {
    Shard::new(DEFAULT_SHARD.get().into()).expect("the setting has a shard's bounds")
}

pub fn sets_lastval() -> bool {
    LASTVAL.get()
}

#[inline]
pub fn max_lead_ms() -> i64 {
    MAX_LEAD_MS.get().into()
}

#[inline]
pub fn max_skew_ms() -> i64 {
    MAX_SKEW_MS.get().into()
}

/// The most by which bursts and `next_id_after` together put a shard ahead of a sound clock.
#[inline]
pub fn explainable_lead_ms() -> i64 {
    max_lead_ms() + max_skew_ms()
}

#[inline]
pub fn on_clock_behind() -> OnClockBehind {
    ON_CLOCK_BEHIND.get()
}
