//! A shard's spent ranges follow it from server to server.

use shardid_harness::{Cluster, Connection};

use crate::{PHOTOS, migrate, move_until};

/// Runs a shard some hours ahead and rewinds it. Returns the first and last ID that it minted there.
fn run_ahead_and_rewind(db: &mut Connection, shard: i32, hours: i32) -> (i64, i64) {
    let first = mint_after(db, shard, &format!("id_floor(now() + '{hours} hours')"));
    let last = db.value(&format!("SELECT max(id) FROM next_ids(100, {shard}) AS id"));
    db.run(&format!("SELECT shardid.rewind({shard}, {first})"));
    (first, last)
}

fn mint_after(db: &mut Connection, shard: i32, id: &str) -> i64 {
    let mint = format!("SET LOCAL shardid.max_skew = '1d'; SELECT next_id_after({id}, {shard})");
    db.text(&mint).parse().unwrap()
}

#[track_caller]
fn assert_skips(db: &mut Connection, shard: i32, ranges: &[(i64, i64)]) {
    assert!(db.value::<bool>(&format!("SELECT id_time(next_id({shard})) < now() + '1 min'")));
    for (first, last) in ranges {
        assert!(mint_after(db, shard, &first.to_string()) > *last);
    }
}

#[test]
fn rewinds_before_during_and_after_a_move_hold_there_and_back() {
    let cluster = Cluster::start(1);
    let (mut db, mut there) = (cluster.connect(), cluster.server("a").connect());
    db.run("CALL shardid.create_shards(2)");
    db.run(&migrate("photos", PHOTOS));
    let before = run_ahead_and_rewind(&mut db, 1, 1);
    db.run(&move_until(1, "a", "switching", false));
    let during = run_ahead_and_rewind(&mut db, 1, 2);
    there.fails("SELECT shardid.rewind(1)", "55000").mentions("lives on server");
    db.run(&move_until(1, "a", "opening", false));
    db.fails("SELECT shardid.rewind(1)", "40001");
    db.run("CALL shardid.move_shard(1, 'a')");
    assert_skips(&mut there, 1, &[before, during]);

    let after = (during.1 + 1, there.value("SELECT next_id(1)"));
    there.run(&format!("SELECT shardid.rewind(1, {})", after.0));
    db.run("CALL shardid.move_shard(1, 'local')");
    assert_skips(&mut db, 1, &[before, after]);
}

#[test]
fn shard_0_takes_its_ranges_to_the_server_on_which_it_is_created() {
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    let range = run_ahead_and_rewind(&mut db, 0, 1);
    db.run("CALL shardid.create_shards(2, '{a}')");
    assert_skips(&mut cluster.server("a").connect(), 0, &[range]);
}

#[test]
fn a_rewound_shard_does_not_move_to_a_server_that_has_no_place_for_its_ranges() {
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    db.run("CALL shardid.create_shards(2)");
    run_ahead_and_rewind(&mut db, 1, 1);
    cluster.server("a").connect().run("ALTER TABLE shardid.spent_ranges RENAME TO absent");
    db.fails("CALL shardid.move_shard(1, 'a')", "55000").mentions("ALTER EXTENSION shardid UPDATE");
}
