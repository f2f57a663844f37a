//! Tests that run inside a backend, for what SQL cannot see.

#[pgrx::pg_schema]
#[allow(clippy::module_inception, reason = "pgrx looks for its tests in a schema of this name")]
mod tests {
    use pgrx::prelude::*;
    use shardid_core::id::{self, Shard};
    use shardid_pg::spi;

    use crate::generator::shards;
    use crate::pg::invalidation;
    use crate::pg::sequence::{self, Handle};
    use crate::time;

    fn handle_on_new_sequence() -> (pg_sys::Oid, Handle) {
        spi::run("CREATE SEQUENCE probe", &[]);
        let oid = spi::value("SELECT 'probe'::regclass::oid", &[]).unwrap();
        let handle = Handle::unbound();
        while !handle.prepare() {
            handle.bind(oid, invalidation::generation(), |_| ());
        }
        (oid, handle)
    }

    #[pg_test]
    fn log_cnt_counts_the_values_still_reserved() {
        let (_, handle) = handle_on_new_sequence();
        let state_after = |value: i64| {
            handle.advance(|_| Ok::<_, ()>(value), |value| value + 100).unwrap();
            spi::value::<i64>("SELECT log_cnt FROM probe", &[]).unwrap()
        };
        assert_eq!([1000, 1040, 1100, 1101].map(state_after), [100, 60, 0, 100]);
        assert_eq!(spi::value::<i64>("SELECT nextval('probe')", &[]), Some(1102));
    }

    #[pg_test]
    fn a_refused_step_changes_nothing() {
        let (oid, handle) = handle_on_new_sequence();
        assert_eq!(handle.advance(|_| Err("no"), |value| value), Err("no"));
        assert_eq!(sequence::inspect(oid).unwrap().1, None);
    }

    #[pg_test]
    fn a_handle_goes_stale_when_its_sequence_changes_and_not_otherwise() {
        let (_, handle) = handle_on_new_sequence();
        spi::run("CREATE TABLE unrelated (n integer)", &[]);
        assert!(handle.prepare());
        spi::run("ALTER SEQUENCE probe RENAME TO renamed", &[]);
        assert!(!handle.prepare());
    }

    #[pg_test]
    fn advancing_never_lowers_a_shard() {
        spi::run("SELECT shardid.create_shard(9)", &[]);
        let shard = Shard::new(9).unwrap();
        let far_ahead = id::MAX_TICK - 10;
        shards::advance_past(shard, far_ahead);
        shards::advance_past(shard, 1);
        assert_eq!(shards::next_id(shard), id::from_tick(far_ahead + 1, shard));
    }

    #[pg_test]
    fn times_round_down_on_both_sides_of_2000() {
        let unix_ms = |text: &str| {
            time::unix_ms(spi::value("SELECT $1::timestamptz", &[text.into()]).unwrap())
        };
        assert_eq!(unix_ms("1970-01-01 00:00:00.0019Z"), 1);
        assert_eq!(unix_ms("2024-01-01 05:30:00.0009+05:30"), id::DEFAULT_EPOCH_MS);
    }
}
