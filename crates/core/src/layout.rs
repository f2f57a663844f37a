//! Other ways of packing a time, a node and a counter into 64 bits.

use std::cmp::Ordering;
use std::fmt;
use std::ops::RangeInclusive;

use crate::id::{self, DEFAULT_EPOCH_MS};
use crate::tick::Timescale;

pub const TIME_BITS: RangeInclusive<i64> = 2..=63;
/// A node and a sequence decode as `integer`.
pub const FIELD_BITS: RangeInclusive<i64> = 0..=31;
/// A full counter makes its caller wait for up to one unit.
pub const UNIT_MS: RangeInclusive<i64> = 1..=3_600_000;

/// The fields from the highest to the lowest. Time is above the sequence in each, so a node's IDs rise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    TimeNodeSequence,
    TimeSequenceNode,
    NodeTimeSequence,
}

impl Order {
    pub const ALL: [Self; 3] =
        [Self::TimeNodeSequence, Self::TimeSequenceNode, Self::NodeTimeSequence];

    pub fn name(self) -> &'static str {
        match self {
            Self::TimeNodeSequence => "time, node, sequence",
            Self::TimeSequenceNode => "time, sequence, node",
            Self::NodeTimeSequence => "node, time, sequence",
        }
    }

    /// Ignores letter case and separators, and knows the fields' other names.
    pub fn parse(text: &str) -> Option<Self> {
        let text =
            text.to_ascii_lowercase().replace("shard", "node").replace("counter", "sequence");
        let words = text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
        Self::ALL.into_iter().find(|order| order.name().split(", ").eq(words.clone()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Widths {
    pub time: u32,
    pub node: u32,
    pub sequence: u32,
}

/// A layout that is known to fit 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    widths: Widths,
    order: Order,
    unit_ms: i64,
    epoch_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts {
    pub unix_ms: i64,
    pub node: i64,
    pub sequence: i64,
}

/// The name of our own layout, on the database's epoch.
pub const DEFAULT: &str = "default";

/// Other people's layouts, and our variants. None may ever change.
pub const BUILT_IN: [(&str, Layout); 8] = {
    use Order::{TimeNodeSequence, TimeSequenceNode};
    [
        ("instagram", Layout::ours(1_314_220_021_721)),
        ("twitter", Layout::of([41, 10, 12], TimeNodeSequence, 1, 1_288_834_974_657)),
        ("discord", Layout::of([42, 10, 12], TimeNodeSequence, 1, 1_420_070_400_000)),
        ("sonyflake", Layout::of([39, 16, 8], TimeSequenceNode, 10, 1_409_529_600_000)),
        ("mastodon", Layout::of([48, 0, 16], TimeNodeSequence, 1, 0)),
        ("pgedge", Layout::of([41, 10, 12], TimeNodeSequence, 1, 1_672_531_200_000)),
        ("hlc", Layout::of([41, 10, 12], TimeSequenceNode, 1, DEFAULT_EPOCH_MS)),
        ("js53", Layout::of([41, 6, 6], TimeNodeSequence, 1, DEFAULT_EPOCH_MS)),
    ]
};

impl Layout {
    /// `None` if a width or the unit is out of range, or the fields need more than 64 bits.
    pub fn new(widths: Widths, order: Order, unit_ms: i64, epoch_ms: i64) -> Option<Self> {
        let is_valid = TIME_BITS.contains(&widths.time.into())
            && FIELD_BITS.contains(&widths.node.into())
            && FIELD_BITS.contains(&widths.sequence.into())
            && UNIT_MS.contains(&unit_ms)
            && widths.time + widths.node + widths.sequence <= 64;
        is_valid.then_some(Self { widths, order, unit_ms, epoch_ms })
    }

    /// The format of [`id`].
    pub const fn ours(epoch_ms: i64) -> Self {
        Self::of([41, id::SHARD_BITS, id::SEQUENCE_BITS], Order::TimeNodeSequence, 1, epoch_ms)
    }

    /// One of [`BUILT_IN`], or [`DEFAULT`] on the default epoch, in any letter case.
    pub fn built_in(name: &str) -> Option<Self> {
        let mut all = BUILT_IN.into_iter().chain([(DEFAULT, Self::ours(DEFAULT_EPOCH_MS))]);
        all.find(|(known, _)| known.eq_ignore_ascii_case(name.trim())).map(|(_, layout)| layout)
    }

    /// The same fields, counted from another Unix millisecond.
    pub const fn with_epoch(self, epoch_ms: i64) -> Self {
        Self { epoch_ms, ..self }
    }

    const fn of(
        [time, node, sequence]: [u32; 3],
        order: Order,
        unit_ms: i64,
        epoch_ms: i64,
    ) -> Self {
        Self { widths: Widths { time, node, sequence }, order, unit_ms, epoch_ms }
    }

    pub fn widths(&self) -> Widths {
        self.widths
    }

    pub fn order(&self) -> Order {
        self.order
    }

    #[inline]
    pub fn timescale(&self) -> Timescale {
        Timescale {
            epoch_ms: self.epoch_ms,
            unit_ms: self.unit_ms,
            time_bits: self.widths.time.min(63 - self.shifts().time),
            counter_bits: self.widths.sequence,
        }
    }

    /// Like the time, the node never reaches into the sign bit.
    #[inline]
    pub fn max_node(&self) -> i64 {
        mask(self.widths.node.min(63_u32.saturating_sub(self.shifts().node)))
    }

    #[inline]
    pub fn max_sequence(&self) -> i64 {
        mask(self.widths.sequence)
    }

    /// The ID that a node in `0..=max_node` makes of a tick in `0..=max_tick`.
    #[inline]
    pub fn from_tick(&self, tick: i64, node: i64) -> i64 {
        let shifts = self.shifts();
        (tick >> self.widths.sequence) << shifts.time
            | node << shifts.node
            | (tick & self.max_sequence()) << shifts.sequence
    }

    /// `None` if a part does not fit its field. The time is rounded down to the unit.
    pub fn compose(&self, Parts { unix_ms, node, sequence }: Parts) -> Option<i64> {
        let unit = self.timescale().unit_at(unix_ms)?;
        ((0..=self.max_node()).contains(&node) && (0..=self.max_sequence()).contains(&sequence))
            .then(|| self.from_tick(unit << self.widths.sequence | sequence, node))
    }

    /// Reads the ID as unsigned. Where time is the highest field it takes every bit above too,
    /// so an ID too big for the layout shows a time past its end, not a plausible one.
    #[inline]
    pub fn decode(&self, id: i64) -> Parts {
        let shifts = self.shifts();
        let above = |shift: u32| id as u64 >> shift;
        let field = |shift: u32, bits: u32| above(shift) as i64 & mask(bits);
        let unit = match self.order {
            Order::NodeTimeSequence if self.widths.node > 0 => field(shifts.time, self.widths.time),
            _ => i64::try_from(above(shifts.time)).unwrap_or(i64::MAX),
        };
        Parts {
            unix_ms: self.timescale().start_of(unit),
            node: field(shifts.node, self.widths.node),
            sequence: field(shifts.sequence, self.widths.sequence),
        }
    }

    /// The lowest tick from which `node` makes an ID that follows one with these parts: above it, or
    /// where the node is the highest field, later. It may be past `max_tick`. `None` outside the range.
    pub fn tick_above(&self, seen: Parts, node: i64) -> Option<i64> {
        let first = self.timescale().unit_at(seen.unix_ms)? << self.widths.sequence;
        let within_unit = match (self.order, node.cmp(&seen.node)) {
            (Order::TimeNodeSequence, Ordering::Greater) => 0,
            (Order::TimeNodeSequence, Ordering::Less) => self.max_sequence() + 1,
            (Order::TimeSequenceNode, Ordering::Greater) => seen.sequence,
            _ => seen.sequence + 1,
        };
        first.checked_add(within_unit)
    }

    /// How many bits lie below each field.
    #[inline]
    fn shifts(&self) -> Widths {
        let Widths { time, node, sequence } = self.widths;
        match self.order {
            Order::TimeSequenceNode => Widths { time: sequence + node, sequence: node, node: 0 },
            Order::NodeTimeSequence if node > 0 => {
                Widths { node: time + sequence, time: sequence, sequence: 0 }
            }
            _ => Widths { time: node + sequence, node: sequence, sequence: 0 },
        }
    }
}

/// Says all that there is to a layout. Databases store this text, so it never changes.
impl fmt::Display for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Widths { time, node, sequence } = self.widths;
        let [high, middle, low] = match self.order {
            Order::TimeNodeSequence => [time, node, sequence],
            Order::TimeSequenceNode => [time, sequence, node],
            Order::NodeTimeSequence => [node, time, sequence],
        };
        let (order, unit, epoch) = (self.order.name(), self.unit_ms, self.epoch_ms);
        write!(formatter, "{high}+{middle}+{low} bits of {order}; {unit} ms from Unix ms {epoch}")
    }
}

#[inline]
fn mask(bits: u32) -> i64 {
    i64::MAX >> (63 - bits)
}
