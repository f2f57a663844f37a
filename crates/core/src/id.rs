//! The ID format, which never changes: `milliseconds << 23 | shard << 10 | sequence`.

use std::fmt;

use crate::tick::Timescale;

pub const SEQUENCE_BITS: u32 = 10;
pub const SHARD_BITS: u32 = 13;
const TIME_SHIFT: u32 = SHARD_BITS + SEQUENCE_BITS;
/// The time field has 41 bits, but the topmost is the sign.
const TIME_BITS: u32 = 40;

pub const MAX_SEQUENCE: i64 = (1 << SEQUENCE_BITS) - 1;
pub const MAX_MILLISECONDS: i64 = (1 << TIME_BITS) - 1;
pub const MAX_TICK: i64 = timescale(0).max_tick();

/// 2024-01-01 00:00 UTC, in Unix milliseconds.
pub const DEFAULT_EPOCH_MS: i64 = 1_704_067_200_000;

/// A logical shard's number, known to fit its field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shard(u16);

impl Shard {
    pub const ZERO: Self = Self(0);
    /// How many shards the format has room for.
    pub const LIMIT: i64 = 1 << SHARD_BITS;

    #[inline]
    pub fn new(number: i64) -> Option<Self> {
        (0..Self::LIMIT).contains(&number).then_some(Self(number as u16))
    }

    /// Shards 0 to `count - 1`.
    pub fn first(count: i64) -> impl Iterator<Item = Self> {
        (0..count).map_while(Self::new)
    }

    /// The key is unsigned because that is how hash partitioning takes its remainder.
    /// `None` if the format cannot hold `count` shards.
    #[inline]
    pub fn for_key(key: i64, count: i64) -> Option<Self> {
        (1..=Self::LIMIT).contains(&count).then(|| Self((key as u64 % count as u64) as u16))
    }

    #[inline]
    pub fn number(self) -> i32 {
        self.0.into()
    }

    pub fn schema_name(self) -> String {
        format!("shard_{:04}", self.0)
    }

    pub fn from_schema_name(name: &str) -> Option<Self> {
        Self::new(name.strip_prefix("shard_")?.parse().ok()?).filter(|it| it.schema_name() == name)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// How this format counts time from `epoch_ms`.
#[inline]
pub const fn timescale(epoch_ms: i64) -> Timescale {
    Timescale { epoch_ms, unit_ms: 1, time_bits: TIME_BITS, counter_bits: SEQUENCE_BITS }
}

/// Milliseconds since the epoch, reading the ID as unsigned.
#[inline]
pub fn milliseconds(id: i64) -> i64 {
    (id as u64 >> TIME_SHIFT) as i64
}

#[inline]
pub fn shard(id: i64) -> Shard {
    Shard(((id >> SEQUENCE_BITS) & (Shard::LIMIT - 1)) as u16)
}

#[inline]
pub fn sequence(id: i64) -> i64 {
    id & MAX_SEQUENCE
}

/// `None` if the time or the sequence does not fit its field.
pub fn compose(milliseconds: i64, shard: Shard, sequence: i64) -> Option<i64> {
    ((0..=MAX_MILLISECONDS).contains(&milliseconds) && (0..=MAX_SEQUENCE).contains(&sequence))
        .then(|| from_tick(milliseconds << SEQUENCE_BITS | sequence, shard))
}

/// The ID that `shard` makes of a tick in `0..=MAX_TICK`.
#[inline]
pub fn from_tick(tick: i64, shard: Shard) -> i64 {
    (tick >> SEQUENCE_BITS) << TIME_SHIFT
        | i64::from(shard.0) << SEQUENCE_BITS
        | tick & MAX_SEQUENCE
}

/// The tick that an ID was made of.
pub fn to_tick(id: i64) -> i64 {
    milliseconds(id) << SEQUENCE_BITS | sequence(id)
}

/// The lowest tick from which `minter` makes an ID above `id`, read as unsigned.
pub fn tick_above(id: i64, minter: Shard) -> i64 {
    let millisecond = milliseconds(id) << SEQUENCE_BITS;
    match minter.cmp(&shard(id)) {
        std::cmp::Ordering::Greater => millisecond,
        std::cmp::Ordering::Equal => millisecond + sequence(id) + 1,
        std::cmp::Ordering::Less => millisecond + MAX_SEQUENCE + 1,
    }
}

/// The lowest ID of a millisecond; outside the range, the nearest bound.
pub fn floor(milliseconds: i64) -> i64 {
    match milliseconds {
        ..0 => 0,
        0..=MAX_MILLISECONDS => milliseconds << TIME_SHIFT,
        _ => i64::MAX,
    }
}

/// The highest ID of a millisecond; before the epoch, a number below every ID.
pub fn ceil(milliseconds: i64) -> i64 {
    match milliseconds {
        ..0 => -1,
        _ => floor(milliseconds) | ((1 << TIME_SHIFT) - 1),
    }
}
