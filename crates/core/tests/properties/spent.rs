//! Spent ranges, against the plain list that they were made from.

use proptest::prelude::*;
use shardid_core::id::{self, MAX_TICK, Shard};
use shardid_core::spent::Spent;

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn skipping_finds_the_lowest_free_tick(
        bounds in prop::collection::vec((0..60i64, -2..12i64), 0..8),
        tick in 0..80i64,
    ) {
        let ranges: Vec<_> = bounds.iter().map(|(first, width)| *first..=first + width).collect();
        let free = (tick..).find(|tick| !ranges.iter().any(|range| range.contains(tick)));
        prop_assert_eq!(Some(Spent::from_iter(ranges).skip(tick)), free);
    }

    #[test]
    fn an_id_gives_back_its_tick(tick in 0..=MAX_TICK, shard in 0..Shard::LIMIT) {
        prop_assert_eq!(id::to_tick(id::from_tick(tick, Shard::new(shard).unwrap())), tick);
    }
}

#[test]
fn a_range_explains_a_lead_only_around_its_own_time() {
    let ms = |first: i64, last: i64| first << 10..=last << 10;
    let spent = Spent::from_iter([ms(1000, 1099), ms(1105, 1114), ms(5000, 5000)]);
    let leaps =
        [989, 990, 1124, 1125, 1199, 1200].map(|now| spent.leap_ms(id::timescale(0), now, 10));
    assert_eq!(leaps, [0, 100, 110, 100, 100, 0]);
    assert_eq!(spent.leap_ms(id::timescale(0), 995, 10), 110, "one leap leads into the next range");
}
