//! A property: given the same arguments, the two editions give the same answer or the same SQLSTATE.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use shardid_harness::{Connection, Edition, Failure, TestDatabase};

const CASES: usize = 150;

/// Of any size and sign, and often next to a power of two.
fn integer(random: &mut StdRng) -> i64 {
    let shift = random.random_range(0..64);
    match random.random_range(0..3) {
        0 => (1_i64 << shift).wrapping_add(random.random_range(-1..=1)),
        _ => random.random::<i64>() >> shift,
    }
}

/// Near either end of the epoch's range, within it, or far outside.
fn time(random: &mut StdRng, epoch: &str) -> String {
    let range = 1000_i64 << 40;
    let micros = match random.random_range(0..5) {
        0 => {
            return format!(
                "'{}'",
                ["infinity", "-infinity", "4000-01-01 BC", "200000-01-01"].choose(random).unwrap()
            );
        }
        1 => random.random_range(-2000..2000),
        2 => range + random.random_range(-2000..2000),
        _ => random.random_range(-range / 4..range * 5 / 4),
    };
    // PostgreSQL 14 reads each field as 32 bits.
    format!("{epoch} + interval '{} s {} us'", micros / 1_000_000, micros % 1_000_000)
}

fn calls(random: &mut StdRng) -> Vec<String> {
    let epoch = format!("({})::timestamptz", time(random, "timestamptz '1965-03-04 05:06:07Z'"));
    let (at, at_other) = (time(random, "shardid.epoch()"), time(random, &epoch));
    let id = format!("'{}'::bigint", integer(random));
    let parts = format!("{}, {}", random.random_range(-100..8300), random.random_range(-20..1040));
    let text: String =
        (0..random.random_range(0..9)).map(|_| random.random_range('a'..='\u{2fff}')).collect();
    vec![
        format!(
            "decode_id({id}), id_time({id}), id_shard({id}), id_sequence({id}), shardid.shard_for({id})"
        ),
        format!("id_time({id}, {epoch})"),
        format!("id_floor({at}), id_ceil({at})"),
        format!("id_floor({at_other}, {epoch}), id_ceil({at_other}, {epoch})"),
        format!("make_id({at}, {parts})"),
        format!("make_id({at}, 8191, 1023)"),
        format!("make_id({at_other}, 1, 1, {epoch})"),
        format!("shardid.key_of('{text}'::text), shardid.key_of(md5('{text}')::uuid)"),
    ]
}

fn outcome(db: &mut Connection, calls: &str) -> Result<String, String> {
    let answer = db.client.query_one(&format!("SELECT ROW({calls})::text"), &[]);
    answer.map(|row| row.get(0)).map_err(|error| Failure::from(error).sqlstate)
}

#[test]
fn the_two_editions_decode_alike() {
    let mut random = StdRng::seed_from_u64(1);
    for (setup, zone) in [
        ("CALL shardid.create_shards(1)", "UTC"),
        (
            "SELECT shardid.set_epoch('2011-08-24 21:07:01.7219Z'); CALL shardid.create_shards(37)",
            "Australia/Lord_Howe",
        ),
    ] {
        let databases = [Edition::Extension, Edition::Plain].map(TestDatabase::with);
        let [mut extension, mut plain] = [databases[0].connect(), databases[1].connect()];
        for db in [&mut extension, &mut plain] {
            db.run(&format!("SET timezone = '{zone}'; SET datestyle = 'SQL, DMY'; {setup}"));
        }
        let nulls = "decode_id(NULL::bigint), id_time(NULL, now()), id_floor(NULL), id_ceil(now(), NULL), make_id(now(), NULL, 1)";
        let mut answered = 0;
        for calls in (0..CASES).flat_map(|_| calls(&mut random)).chain([nulls.into()]) {
            let expected = outcome(&mut extension, &calls);
            assert_eq!(outcome(&mut plain, &calls), expected, "{calls}");
            answered += usize::from(expected.is_ok());
        }
        assert!(answered > CASES * 5, "only {answered} calls had an answer");
    }
}
