//! The tick rule and the bit packing, for any history of the clock.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shardid_core::id::{self, MAX_MILLISECONDS, MAX_TICK, Shard};
use shardid_core::tick::{Attempt, Refusal, Timescale};

const SCALE: Timescale = id::timescale(0);

fn attempt(now: i64, max_lead_ms: i64, waited_for: Option<i64>) -> Attempt {
    Attempt { now, floor: 0, max_lead_ms, waited_for }
}

fn shards() -> impl Strategy<Value = Shard> {
    prop_oneof![Just(0), Just(8191), 0..Shard::LIMIT].prop_map(|number| Shard::new(number).unwrap())
}

/// Clock readings that creep, step either way, and touch both ends of the range.
fn clock_steps() -> impl Strategy<Value = i64> {
    prop_oneof![4 => 0..2i64, 2 => -5000..5000i64, 1 => -MAX_MILLISECONDS..MAX_MILLISECONDS]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn ids_only_rise_through_clock_steps_and_crashes(
        history in prop::collection::vec((clock_steps(), 0..1500usize, any::<bool>()), 1..20),
        shard in shards(),
        max_lead_ms in 0..3i64,
    ) {
        let (mut now, mut last, mut logged, mut last_id) = (1_000_000, 0, 0, 0);
        for (step, count, crashes) in history {
            now = (now + step).clamp(0, MAX_MILLISECONDS);
            let mut waited_for = None;
            for _ in 0..count {
                match SCALE.advance(last, attempt(now, max_lead_ms, waited_for.take())) {
                    Ok(tick) => {
                        let minted = id::from_tick(tick, shard);
                        prop_assert!(minted > last_id && id::shard(minted) == shard && id::milliseconds(minted) >= now);
                        (last, last_id) = (tick, minted);
                        if tick > logged {
                            logged = SCALE.reservation(tick);
                        }
                    }
                    Err(Refusal::Wait { unit }) => waited_for = Some(unit),
                    Err(Refusal::Exhausted) => prop_assert_eq!(last, MAX_TICK),
                }
            }
            if crashes {
                last = logged;
            }
        }
    }

    /// Minters take turns in any order, each asleep for as long as it was told.
    #[test]
    fn competing_minters_never_pass_the_lead(
        turns in prop::collection::vec((0..4usize, 0..300i64), 1..200),
        max_lead_ms in 0..4i64,
        unit_ms in 1..3i64,
    ) {
        let scale = Timescale { epoch_ms: 0, unit_ms, time_bits: 40, counter_bits: 2 };
        let (mut micros, mut last) = (0, 0);
        let mut minters = [(0, None); 4];
        for (index, elapsed) in turns {
            micros += elapsed;
            let (wakes_at, waited_for) = &mut minters[index];
            let now = scale.unit_at(micros / 1000).unwrap();
            while *wakes_at <= micros {
                match scale.advance(last, attempt(now, max_lead_ms, waited_for.take())) {
                    Ok(tick) => last = tick,
                    Err(Refusal::Wait { unit }) => {
                        (*wakes_at, *waited_for) = (micros + scale.wait_micros(unit, micros, max_lead_ms), Some(unit));
                    }
                    Err(Refusal::Exhausted) => unreachable!(),
                }
                prop_assert!(scale.lead_ms(last, now) <= max_lead_ms);
            }
        }
    }

    #[test]
    fn parts_survive_packing(milliseconds in 0..=MAX_MILLISECONDS, shard in shards(), sequence in 0..1024i64) {
        let packed = id::compose(milliseconds, shard, sequence).unwrap();
        prop_assert_eq!(packed, milliseconds * (1 << 23) + i64::from(shard.number()) * 1024 + sequence);
        prop_assert_eq!((id::milliseconds(packed), id::shard(packed), id::sequence(packed)), (milliseconds, shard, sequence));
    }

    #[test]
    fn bounds_select_by_time(packed in 0..i64::MAX, offset in prop_oneof![-2..3i64, -(1i64 << 42)..1 << 42]) {
        let bound = id::milliseconds(packed) + offset;
        prop_assert_eq!(packed >= id::floor(bound), offset <= 0);
        prop_assert_eq!(packed <= id::ceil(bound), offset >= 0);
    }

    #[test]
    fn the_tick_above_an_id_is_the_lowest_that_passes_it(
        milliseconds in 1..MAX_MILLISECONDS, origin in shards(), sequence in prop_oneof![Just(1023), 0..1024i64], minter in shards(),
    ) {
        let cause = id::compose(milliseconds, origin, sequence).unwrap();
        let tick = id::tick_above(cause, minter);
        prop_assert!(id::from_tick(tick, minter) > cause && id::from_tick(tick - 1, minter) <= cause);
    }
}

#[test]
fn a_wait_earns_only_the_millisecond_waited_for() {
    let full = |millisecond: i64| millisecond << 10 | 1023;
    assert_eq!(SCALE.advance(full(10), attempt(0, 0, None)), Err(Refusal::Wait { unit: 11 }));
    assert_eq!(SCALE.advance(full(10), attempt(0, 0, Some(11))), Ok(11 << 10));
    assert_eq!(SCALE.advance(full(11), attempt(0, 0, Some(11))), Err(Refusal::Wait { unit: 12 }));
}

#[test]
fn a_clock_set_back_an_hour_costs_a_millisecond_not_an_hour() {
    assert_eq!(SCALE.wait_micros(3_600_000, 0, 1000), 1000);
}

#[test]
fn the_range_ends_before_the_sign_bit() {
    assert_eq!(SCALE.unit_at(MAX_MILLISECONDS), Some(MAX_MILLISECONDS));
    assert_eq!([SCALE.unit_at(-1), SCALE.unit_at(MAX_MILLISECONDS + 1)], [None, None]);
    assert_eq!(SCALE.advance(MAX_TICK, attempt(0, 0, None)), Err(Refusal::Exhausted));
    assert_eq!(SCALE.reservation(MAX_TICK - 1), MAX_TICK);
}
