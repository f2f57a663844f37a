//! What a Citus worker must know in order to mint and decode as its coordinator does.

use std::fmt;
use std::ops::RangeInclusive;

use crate::id::Shard;
use crate::layout::{Layout, Order, Widths};

/// The number that the worker of a node group mints for: 8,191 for group 1, and downwards.
/// Citus gives each new worker a new group, and a standby keeps its primary's.
pub fn worker_number(group: i64) -> Option<Shard> {
    (1..Shard::LIMIT).contains(&group).then(|| Shard::new(Shard::LIMIT - group)).flatten()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterSettings {
    pub epoch_ms: i64,
    pub shard_count: Option<i64>,
    /// The numbers of shards and pools, for which no worker may mint.
    pub taken: Vec<RangeInclusive<i64>>,
    pub layouts: Vec<(String, Layout)>,
    /// The reference table that has the key for public codes.
    pub key_table: Option<String>,
}

impl ClusterSettings {
    pub fn is_taken(&self, number: Shard) -> bool {
        self.taken.iter().any(|range| range.contains(&number.number().into()))
    }

    /// `None` unless every line is understood, so that no setting of a later release is passed over.
    pub fn parse(text: &str) -> Option<Self> {
        let mut lines =
            text.lines().filter(|line| !line.is_empty()).map(|line| line.strip_prefix("-- "));
        let epoch_ms = lines.next()??.strip_prefix("epoch_ms ")?.parse().ok()?;
        let mut settings = Self {
            epoch_ms,
            shard_count: None,
            taken: Vec::new(),
            layouts: Vec::new(),
            key_table: None,
        };
        for line in lines {
            match line?.split_once(' ')? {
                ("shard_count", count) => settings.shard_count = Some(count.parse().ok()?),
                ("taken", range) => {
                    let (first, last) = range.split_once(" to ")?;
                    settings.taken.push(first.parse().ok()?..=last.parse().ok()?);
                }
                ("layout", layout) => settings.layouts.push(parse_layout(layout)?),
                ("key_table", name) => settings.key_table = Some(name.into()),
                _ => return None,
            }
        }
        Some(settings)
    }
}

fn parse_layout(text: &str) -> Option<(String, Layout)> {
    let [time, node, sequence, order, unit_ms, epoch_ms, name] =
        text.splitn(7, "; ").collect::<Vec<_>>().try_into().ok()?;
    let widths = Widths {
        time: time.parse().ok()?,
        node: node.parse().ok()?,
        sequence: sequence.parse().ok()?,
    };
    let layout =
        Layout::new(widths, Order::parse(order)?, unit_ms.parse().ok()?, epoch_ms.parse().ok()?)?;
    Some((name.into(), layout))
}

/// A line for each setting, written as an SQL comment. Servers store this text, so its lines never change.
impl fmt::Display for ClusterSettings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "\n-- epoch_ms {}", self.epoch_ms)?;
        self.shard_count.iter().try_for_each(|count| writeln!(out, "-- shard_count {count}"))?;
        for range in &self.taken {
            writeln!(out, "-- taken {} to {}", range.start(), range.end())?;
        }
        for (name, layout) in &self.layouts {
            let (Widths { time, node, sequence }, scale) = (layout.widths(), layout.timescale());
            let (order, unit, epoch) = (layout.order().name(), scale.unit_ms, scale.epoch_ms);
            // `define_layout` takes no such name, and one that was stored by hand must not end the comment.
            let name = name.replace(['\n', '\r'], " ");
            writeln!(
                out,
                "-- layout {time}; {node}; {sequence}; {order}; {unit}; {epoch}; {name}"
            )?;
        }
        self.key_table.iter().try_for_each(|name| writeln!(out, "-- key_table {name}"))
    }
}

/// The same numbers in the fewest ranges.
pub fn merged(mut ranges: Vec<RangeInclusive<i64>>) -> Vec<RangeInclusive<i64>> {
    ranges.sort_by_key(|range| *range.start());
    ranges.dedup_by(|next, kept| {
        let touches = *next.start() <= kept.end().saturating_add(1);
        if touches {
            *kept = *kept.start()..=*next.end().max(kept.end());
        }
        touches
    });
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::BUILT_IN;

    const STORED: &str = "
-- epoch_ms -5
-- shard_count 16
-- taken 0 to 15
-- taken 8000 to 8190
-- layout 39; 16; 8; time, sequence, node; 10; 1409529600000; it's; -- odd
-- key_table citus_key_0a
";

    #[test]
    fn workers_count_down_and_never_reach_shard_0() {
        let numbers =
            [-1, 0, 1, 2, 8191, 8192].map(|group| worker_number(group).map(Shard::number));
        assert_eq!(numbers, [None, None, Some(8191), Some(8190), Some(1), None]);
    }

    #[test]
    fn the_stored_text_reads_back() {
        let settings = ClusterSettings::parse(STORED).unwrap();
        assert_eq!(settings.to_string(), STORED);
        assert_eq!(settings.layouts, [("it's; -- odd".into(), BUILT_IN[3].1)]);
        let is_taken =
            [15, 16, 8190, 8191].map(|number| settings.is_taken(Shard::new(number).unwrap()));
        assert_eq!(is_taken, [true, false, true, false]);
    }

    #[test]
    fn nothing_is_passed_over() {
        for text in
            ["", "-- shard_count 4", "-- epoch_ms 1\n-- colour red", "-- epoch_ms 1\nSELECT 1"]
        {
            assert_eq!(ClusterSettings::parse(text), None, "{text}");
        }
    }

    #[test]
    fn ranges_that_touch_are_merged() {
        assert_eq!(merged(vec![7..=7, 0..=4, 2..=3, 5..=5, 8..=9]), [0..=5, 7..=9]);
    }
}
