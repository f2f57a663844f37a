use proptest::prelude::*;
use shardid_core::lease::Term;

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_renewal_never_shortens_or_revives(ttl in 1..100_i64, now in -50..150_i64, more in 1..100_i64) {
        let renewed = Term::begin(0, ttl, 7).renew(now, more, 7);
        let ends_ms = ttl.max(now + more);
        let expected = Term { renewed_ms: now.max(0), ends_ms, rests_until_ms: ends_ms + 7 };
        prop_assert_eq!(renewed, (now < ttl).then_some(expected));
    }

    #[test]
    fn the_next_holder_stamps_later_than_this_one(
        ttl in 1..100_i64,
        now in -50..150_i64,
        last_used in prop::option::of(-50..300_i64),
        quarantine in 0..50_i64,
    ) {
        let term = Term::begin(0, ttl, quarantine);
        prop_assert!(term.successor_not_before_ms() > ttl + quarantine);
        let not_before = term.release(now, last_used, quarantine).successor_not_before_ms();
        prop_assert_eq!(not_before - 1 - quarantine, now.clamp(0, ttl).max(last_used.unwrap_or(0)));
    }
}
