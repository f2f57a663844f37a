//! A rewound shard never repeats an ID. Its clock was frozen at `T`, so a second visit to `T`
//! would give the very same IDs, and the table's key would refuse them.

use std::process::Stdio;
use std::thread;

use shardid_harness::manual::run_script;
use shardid_harness::{Builder, Connection, Edition, Server, output_of, wait_until};

use crate::dumps::older_and_newer;
use crate::{T, insert, start};

const REWIND: &str = "SELECT shardid.rewind(5)";
const FINDINGS: &str = "SELECT subject, remedy FROM shardid.doctor()";

fn insert_at(server: &Server, db: &mut Connection, time: &str) {
    server.set_clock(time);
    db.run(&insert(2000));
    server.set_clock("+0");
}

fn ran_ahead(builder: Builder) -> (Server, Connection) {
    let server = start(builder);
    let mut db = server.connect();
    db.run(&insert(10));
    insert_at(&server, &mut db, T);
    (server, db)
}

fn is_at_the_clock(db: &mut Connection) -> bool {
    db.value("SELECT id_time(next_id(5)) < clock_timestamp() + '4 s'")
}

#[track_caller]
fn assert_is_rewound(server: &Server, db: &mut Connection) {
    assert!(is_at_the_clock(db));
    insert_at(server, db, T);
}

#[test]
fn the_repair_that_doctor_names_lets_time_partitions_take_rows_again() {
    let (server, mut db) = ran_ahead(Server::builder());
    db.run(
        "CREATE TABLE events (id bigint DEFAULT next_id(5)) PARTITION BY RANGE (id);
         CREATE TABLE today PARTITION OF events FOR VALUES FROM (0) TO (id_floor(now() + '1 day'))",
    );
    db.fails("INSERT INTO events DEFAULT VALUES", "23514");
    let remedy = db.text("SELECT remedy FROM shardid.doctor()");
    assert!(remedy.starts_with(REWIND), "{remedy}");
    server.connect().run(&remedy);
    db.run("INSERT INTO events DEFAULT VALUES");
    assert_eq!(db.text(FINDINGS), "");
    assert_eq!(db.text("SELECT shard, first_at FROM shardid.spent"), format!("5|{T}+00"));
    assert_is_rewound(&server, &mut db);
}

#[test]
fn a_rewind_stays_above_what_a_burst_minted_just_before_the_jump() {
    let server = start(Server::builder());
    let mut db = server.connect();
    server.set_clock("2029-01-01 00:00:00");
    let before: i64 = db.value("SELECT next_id_after(id_floor(now() + '2 s'), 5)");
    insert_at(&server, &mut db, T);
    server.set_clock("2029-01-01 00:00:00");
    db.run(REWIND);
    assert!(db.value::<i64>("SELECT next_id(5)") > before);
    assert!(is_at_the_clock(&mut db));
}

#[test]
fn when_its_time_comes_a_range_is_skipped_without_a_stall_or_an_alarm() {
    let (server, mut db) = ran_ahead(Server::builder());
    insert_at(&server, &mut db, "2030-01-01 00:10:00");
    let last: i64 = db.value("SELECT max(id) FROM shard_0005.t");
    db.run(REWIND);
    db.run("SET shardid.on_clock_behind = error");
    server.set_clock("2029-12-31 23:59:59.9995");
    let ids = db.column::<i64>("SELECT next_ids(1025, 5)");
    assert_eq!(db.text(&format!("SELECT id_time({})", ids[1023])), "2029-12-31 23:59:59.999+00");
    assert_eq!(ids[1024], last + 1);
    db.run(&insert(5000));
    assert_eq!(db.text(FINDINGS), "");
    server.set_clock("2030-01-01 00:10:01");
    assert!(db.value::<bool>("SELECT id_time(next_id(5)) = now()"));
    // A clock that really is behind is still refused.
    server.set_clock("2029-12-31 23:00:00");
    db.fails("SELECT next_id(5)", "55000");
}

#[test]
fn a_jump_while_a_range_is_being_crossed_is_rewound_to_beyond_that_range() {
    let (server, mut db) = ran_ahead(Server::builder());
    insert_at(&server, &mut db, "2030-01-01 00:10:00");
    db.run(REWIND);
    server.set_clock("2030-01-01 00:01:00");
    let unstored: i64 = db.value("SELECT next_id(5)");
    insert_at(&server, &mut db, "2031-01-01 00:00:00");
    server.set_clock("2030-01-01 00:02:00");
    db.run(REWIND);
    assert!(db.value::<bool>(&format!(
        "SELECT next_id(5) BETWEEN {unstored} + 1 AND id_floor('2030-01-01 00:13')"
    )));
}

#[test]
fn repeated_rewinds_keep_their_ranges_apart_or_overlap_them() {
    let (server, mut db) = ran_ahead(Server::builder());
    let times = [T, "2032-01-01 00:00:00", "2028-01-01 00:00:00"];
    db.run(REWIND);
    db.run(REWIND);
    for time in [times[1], times[2], T] {
        insert_at(&server, &mut db, time);
        db.run(REWIND);
        assert!(is_at_the_clock(&mut db));
    }
    assert_eq!(
        db.text("SELECT count(*), max(last_at - first_at) < '1 s' FROM shardid.spent"),
        "4|t"
    );
    insert_at(&server, &mut db, T);
    db.run("SELECT shardid.rewind(5, make_id('2029-12-31 23:00', 5, 0))");
    for time in [times[2], "2029-12-31 23:30:00", T, times[1]] {
        insert_at(&server, &mut db, time);
    }
}

#[test]
fn a_shard_that_reached_the_end_of_the_epoch_mints_again() {
    const END: &str = "2058-11-03 19:53:47.7755";
    let server = start(Server::builder());
    let mut db = server.connect();
    server.set_clock(END);
    db.run(&insert(1024));
    server.set_clock("+0");
    db.fails("SELECT next_id(5)", "22008");
    db.run(REWIND);
    server.set_clock(END);
    db.fails("SELECT next_id(5)", "22008").mentions("reached the end");
    server.set_clock("+0");
    assert!(is_at_the_clock(&mut db));
}

#[test]
fn a_crash_keeps_all_of_a_rewind_or_none() {
    for settings in ["", "wal_level = minimal\nmax_wal_senders = 0"] {
        let (mut server, mut db) = ran_ahead(Server::builder().set(settings));
        db.run(&format!("BEGIN; {REWIND}"));
        server.connect().run("CHECKPOINT");
        server.crash_and_recover();
        let mut db = server.connect();
        assert!(!is_at_the_clock(&mut db));
        assert_eq!(db.text("TABLE shardid.spent"), "");

        db.run(REWIND);
        server.crash_and_recover();
        let before: i64 = server.connect().value("SELECT next_id(5)");
        server.crash_and_recover();
        let mut db = server.connect();
        assert!(db.value::<i64>("SELECT next_id(5)") > before);
        assert_is_rewound(&server, &mut db);
    }
}

#[test]
fn a_promoted_standby_is_rewound_too() {
    let (mut primary, mut db) = ran_ahead(Server::builder());
    let standby = primary.standby("+0");
    let mut survivor = standby.connect();
    survivor.run(FINDINGS);
    survivor.fails(REWIND, "25006");
    db.run(REWIND);
    standby.wait_until_caught_up_with(&primary);
    primary.crash();
    standby.promote();
    assert_is_rewound(&standby, &mut survivor);
}

fn restore(server: &Server, name: &str, script: &str) -> Connection {
    let copy = server.sibling(name, "");
    run_script(&copy, script);
    copy.connect()
}

#[test]
fn a_dump_has_the_range_even_if_its_snapshot_is_older_than_the_rewind() {
    let (server, mut db) = ran_ahead(Server::builder());
    let mut older = server.connect();
    let snapshot = older.text("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()");
    db.run(REWIND);
    for (name, options) in
        [("older", &["--snapshot", &snapshot][..]), ("inserts", &["--rows-per-insert=999"])]
    {
        let script = output_of(server.client("pg_dump").args(options));
        assert_is_rewound(&server, &mut restore(&server, name, &script));
    }
    assert_is_rewound(&server, &mut server.restored_copy());
}

#[test]
fn a_rewind_waits_for_a_dump_that_has_read_the_ranges() {
    let (server, mut db) = ran_ahead(Server::builder());
    // It is dumped after the ranges, and fills the pipe.
    db.run("CREATE SCHEMA z; CREATE TABLE z.filler AS SELECT repeat('x', 1000) FROM generate_series(1, 1000)");
    let dump = server.client("pg_dump").stdout(Stdio::piped()).spawn().unwrap();
    db.wait_until("SELECT EXISTS (SELECT FROM pg_stat_activity WHERE query LIKE 'COPY z.filler%')");
    let script = thread::scope(|scope| {
        let rewinding = scope.spawn(|| server.connect().run(REWIND));
        wait_until("the rewind waits", || {
            rewinding.is_finished()
                || db.value("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
        });
        server.connect().run(&insert(1));
        String::from_utf8(dump.wait_with_output().unwrap().stdout).unwrap()
    });
    insert_at(&server, &mut restore(&server, "copy", &script), T);
    assert_is_rewound(&server, &mut db);
}

#[test]
fn pg_upgrade_carries_a_rewind() {
    let [older, newer] = older_and_newer(Edition::Extension);
    let (mut old, mut db) = ran_ahead(older);
    db.run(REWIND);
    let mut new = newer.fake_clock().initialise();
    new.upgrade_from(&mut old);
    assert_is_rewound(&new, &mut new.connect());
}
