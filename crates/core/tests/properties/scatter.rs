use proptest::prelude::*;
use shardid_core::id::{self, Shard};
use shardid_core::scatter::{gather, scatter};

#[test]
fn scattered_keys_never_change() {
    assert_eq!(scatter(727_049_253_087_651_846), 4_657_126_596_745_366_144);
    assert_eq!(scatter(2_592_252_466_151_482_347), 5_350_162_549_865_279_038);
    assert_eq!(scatter(i64::MAX), 3_458_764_513_820_540_927);
}

#[test]
fn the_ranges_fill_evenly_at_any_rate() {
    // From a full counter to one ID an hour, with strides that are powers of two among them.
    for ticks_apart in [1, 16, 1 << 10, 1 << 14, 1 << 20, 1000 << 10, 3_600_000 << 10] {
        let mut counts = [0; 16];
        for step in 0..32_000 {
            let id = id::from_tick((1 << 46) + step * ticks_apart, Shard::new(5).unwrap());
            counts[(scatter(id) >> 59) as usize] += 1;
        }
        assert!(counts.iter().all(|n| (1800..2200).contains(n)), "{ticks_apart}: {counts:?}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn each_undoes_the_other_and_keeps_the_sign(number: i64) {
        prop_assert_eq!(gather(scatter(number)), number);
        prop_assert_eq!(scatter(gather(number)), number);
        prop_assert_eq!(scatter(number) < 0, number < 0);
    }

    #[test]
    fn order_holds_within_a_range(first in 0..1_i64 << 62, shift in 0..50) {
        let mut keys: Vec<i64> = (0..64_i64).map(|step| scatter(first + (step << shift))).collect();
        keys.sort_by_key(|key| key >> 59);
        prop_assert!(keys.is_sorted());
    }
}
