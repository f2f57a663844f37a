use std::thread;

use shardid_harness::{Edition, Failure, Server, TestDatabase, in_both_editions};

use crate::{T, assert_mints_above_the_table, insert, start};

in_both_editions!(a_frozen_clock_gives_distinct_ids_to_new_connections);
fn a_frozen_clock_gives_distinct_ids_to_new_connections(edition: Edition) {
    let server = start(Server::builder().edition(edition));
    let mut db = server.connect();
    db.run("CREATE TABLE shard_0005.u (id bigint DEFAULT shard_0005.next_id(), n integer)");
    server.set_clock(T);
    thread::scope(|scope| {
        for table in ["shard_0005.t", "shard_0005.u"].repeat(4) {
            scope.spawn(|| server.connect().run(&insert(100).replace("shard_0005.t", table)));
        }
    });
    assert_eq!(db.text("SELECT count(DISTINCT id) FROM (TABLE shard_0005.t UNION ALL TABLE shard_0005.u) AS ids"), "800");
}

in_both_editions!(the_counter_restarts_each_millisecond_and_carries_when_full);
fn the_counter_restarts_each_millisecond_and_carries_when_full(edition: Edition) {
    let server = start(Server::builder().edition(edition));
    let mut db = server.connect();
    let mut mint = |millisecond: &str, count: u32| {
        server.set_clock(&format!("{T}.{millisecond}5"));
        db.column::<i64>(&format!("SELECT next_ids({count}, 5) - make_id('{T}', 5, 0)"))
    };
    let expected = |millisecond: i64, count: i64| {
        (0..count).map(|counter| (millisecond << 23) + counter).collect::<Vec<_>>()
    };
    assert_eq!(mint("000", 1020), expected(0, 1020));
    assert_eq!(mint("001", 10), expected(1, 10));
    assert_eq!(mint("007", 1025), [expected(7, 1024), expected(8, 1)].concat());
}

in_both_editions!(a_clock_that_steps_back_is_ignored);
fn a_clock_that_steps_back_is_ignored(edition: Edition) {
    let server = start(Server::builder().edition(edition));
    let mut db = server.connect();
    let mut ids = Vec::new();
    // Frozen, so waiting for the clock to catch up would never end.
    for time in [T, "2029-12-31 23:59:55", T] {
        server.set_clock(time);
        ids.extend(db.column::<i64>("SELECT next_ids(3000, 5)"));
    }
    assert!(ids.is_sorted_by(|a, b| a < b));
}

in_both_editions!(a_lead_left_by_a_jump_forward_is_shown_and_can_be_refused);
fn a_lead_left_by_a_jump_forward_is_shown_and_can_be_refused(edition: Edition) {
    let server = start(Server::builder().edition(edition));
    let mut db = server.connect();
    server.set_clock("2030-01-01 01:00:00");
    db.run(&insert(1));
    server.set_clock(T);
    assert_mints_above_the_table(&mut db);
    assert_eq!(db.text("SELECT lead FROM shardid.status WHERE shard = 5"), "01:00:00");
    if edition == Edition::Plain {
        return;
    }
    let finding = db.text("SELECT severity, subject, problem FROM shardid.doctor()");
    assert!(finding.starts_with("warning|shard 5|shard 5 is 3600 s ahead"), "{finding}");

    db.run("SET shardid.on_clock_behind = 'Error'");
    db.fails("SELECT next_id(5)", "55000").mentions("3600000 ms behind shard 5");
    db.run("SELECT next_id(0)");
    server.set_clock("2030-01-01 00:59:56.9995");
    db.fails("SELECT next_id(5)", "55000").mentions("3001 ms");
    server.set_clock("2030-01-01 00:59:57");
    assert_mints_above_the_table(&mut db);
}

in_both_editions!(a_clock_outside_the_epoch_is_an_error_that_leaves_no_trace);
fn a_clock_outside_the_epoch_is_an_error_that_leaves_no_trace(edition: Edition) {
    let server = start(Server::builder().edition(edition));
    let mut db = server.connect();
    db.run(&insert(1));
    for (time, side) in
        [("2060-01-01 00:00:00", "past the end"), ("2023-12-31 23:59:59", "before the epoch")]
    {
        server.set_clock(time);
        db.fails("SELECT next_id(5)", "22008").mentions(side);
    }
    server.set_clock("+0");
    assert!(db.value::<bool>("SELECT id_time(next_id(5)) <= clock_timestamp()"));

    server.set_clock("2058-11-03 19:53:47.7755");
    assert_eq!(
        db.value::<i64>("SELECT max(id) FROM next_ids(1024, 5) AS id"),
        i64::MAX - (8186 << 10)
    );
    db.fails("SELECT next_id(5)", "22008").mentions("reached the end");
}

#[test]
fn max_clock_error_follows_the_kernel() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("SELECT next_id()");
    assert_eq!(db.text("SHOW shardid.max_clock_error"), "off");
    for nonsense in ["soon", "-5", "5 GB"] {
        db.fails(&format!("SET shardid.max_clock_error = '{nonsense}'"), "22023")
            .mentions(nonsense);
    }
    // No kernel claims a perfect clock for long; only a synchronised one is within a minute.
    db.run("SET shardid.max_clock_error = 0");
    db.fails("SELECT next_id()", "55000").mentions("max_clock_error");
    db.run("SET shardid.max_clock_error = '1 min'");
    if let Err(error) = db.client.batch_execute("SELECT next_id()") {
        Failure::from(error).mentions("not synchronised");
    }
    db.run("SET shardid.max_clock_error = ' OFF '; SELECT next_id()");
}
