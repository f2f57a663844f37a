//! The generator: its lock, its lead, and what clients read back.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use shardid_harness::{Connection, Edition, Failure, Server, TestDatabase};

use crate::with_shard_5;

#[test]
fn lastval_and_last_id_give_any_role_the_id() {
    let database = with_shard_5().with_roles();
    let app = database.ordinary_role();
    for mut db in [app, database.connect(), database.superuser()] {
        db.run("CREATE TEMPORARY TABLE serials (id serial); CREATE TEMPORARY TABLE t (id bigint DEFAULT next_id(5))");
        // Some of these open a millisecond, and some do not.
        for mint in [
            "INSERT INTO t DEFAULT VALUES RETURNING id",
            "WITH new AS (INSERT INTO t SELECT FROM generate_series(1, 3000) RETURNING id) SELECT max(id) FROM new",
            "SELECT max(id) FROM next_ids(1500) AS id",
            "SELECT next_id_after(id_floor(clock_timestamp() + '5 ms'), 5)",
        ] {
            let serial = db.text("INSERT INTO serials DEFAULT VALUES RETURNING id");
            let id = db.text(mint);
            let read = db.text("SELECT lastval(), last_id(), currval('serials_id_seq')");
            assert_eq!(read, format!("{id}|{id}|{serial}"), "{mint}");
        }
        db.run("BEGIN");
        let id = db.text("SELECT next_id()");
        db.run("ROLLBACK; INSERT INTO serials DEFAULT VALUES");
        db.fails("SELECT next_id(6)", "42704");
        assert_eq!(db.text("SELECT last_id()"), id);
    }
}

#[test]
fn an_idle_transaction_holds_up_nobody_whatever_it_has_locked() {
    let database = with_shard_5().with_roles();
    let (mut app, mut owner) = (database.ordinary_role(), database.connect());
    // Parsing takes a statement's locks before anything checks its privileges.
    app.run(
        "BEGIN; SELECT next_ids(3000, 5); TABLE shardid.status; TABLE shardid_plain.turn_5;
         SELECT count(pg_advisory_xact_lock(n)) FROM generate_series(0, 100) AS n;
         PREPARE p AS SELECT FROM shardid_plain.turn_5 FOR UPDATE;
         SET check_function_bodies = off;
         CREATE FUNCTION pg_temp.f() RETURNS void BEGIN ATOMIC DELETE FROM shardid_plain.turn_5; END",
    );
    owner
        .run("BEGIN; SELECT next_id(5), shardid.create_shard(0), shardid.create_shard(5); ANALYZE");
    database.connect().run("SET lock_timeout = '10 s'; SELECT next_ids(5000, 5), next_id()");
}

#[test]
fn minting_takes_one_xid_and_is_no_cause_of_serialization_failures() {
    let database = with_shard_5();
    let mut db = database.connect();
    db.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(next_id(5)) FROM generate_series(1, 5000)");
    db.run("CREATE TEMPORARY TABLE t AS SELECT next_id(5)");
    let predicate_locks =
        "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'SIReadLock'";
    assert_eq!(db.text(predicate_locks), "0");
    db.run("COMMIT");

    let server = Server::builder().edition(Edition::Plain).set("autovacuum = off").start();
    let mut db = server.connect();
    let before: i64 = db.value("SELECT txid_current()");
    db.run("SELECT count(next_id()) FROM generate_series(1, 5000)");
    assert_eq!(db.value::<i64>("SELECT txid_current()"), before + 2);
}

#[test]
fn cancels_at_any_point_leave_no_lock_and_no_repeat() {
    let database = with_shard_5();
    let mut canceller = database.connect();
    let cancels = AtomicUsize::new(0);
    // Each next_id_after takes the lock.
    let mint = "SELECT ARRAY[next_id(5), next_id_after(last_id() | (8191 << 10), 5), next_id(5)]";
    let minter = |_, db: &mut Connection| {
        let mut ids = Vec::new();
        for _ in (0..20_000).take_while(|_| cancels.load(SeqCst) < 300) {
            match db.client.query_typed(mint, &[]) {
                Ok(rows) => ids.extend(rows[0].get::<_, Vec<i64>>(0)),
                Err(error) => {
                    assert_eq!(Failure::from(error).sqlstate, "57014");
                    cancels.fetch_add(1, SeqCst);
                }
            }
        }
        ids
    };
    let minted = std::thread::scope(|scope| {
        let minters = scope.spawn(|| database.at_once(3, minter));
        while !minters.is_finished() {
            canceller.run(
                "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
                 WHERE datname = current_database() AND query LIKE 'SELECT ARRAY%' AND random() < 0.3",
            );
        }
        minters.join().unwrap()
    });
    assert!(cancels.into_inner() >= 300);
    assert!(minted.iter().all(|ids| ids.is_sorted_by(|a, b| a < b)));
    let all: Vec<&i64> = minted.iter().flatten().collect();
    assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len());
}

#[test]
fn a_stalled_holder_of_the_lock_keeps_waiters_from_running_the_generator_on() {
    let database = with_shard_5();
    let (mut holder, mut minter) = (database.connect(), database.connect());
    holder.run("SELECT setval('shardid_plain.generator_5', make_id(now() + '1 hour', 5, 1020))");
    holder.run("BEGIN; LOCK shardid_plain.turn_5 IN SHARE UPDATE EXCLUSIVE MODE");
    minter.run("SET lock_timeout = 1");
    minter.run("SELECT next_ids(3, 5), next_id(0)");
    for _ in 0..20 {
        minter.fails("SELECT next_id(5)", "55P03");
    }
    assert_eq!(
        holder.text("SELECT id_sequence(last_value) FROM shardid_plain.generator_5"),
        "1023"
    );
}

/// No machine is sure to fill a millisecond in less than one, so the test fills them.
#[test]
fn a_shard_that_is_a_second_ahead_gets_no_further_ahead() {
    let database = with_shard_5();
    let mut db = database.connect();
    db.run(&Edition::Plain.push_ahead(5));
    let (start, first) = (Instant::now(), db.value::<i64>("SELECT next_id(5)"));
    let last: i64 = db.value(
        "SELECT max(next_id(id_shard(setval('shardid_plain.generator_5', currval('shardid_plain.generator_5') | 1023))))
         FROM generate_series(1, 1000)",
    );
    assert_eq!((last >> 23) - (first >> 23), 1000);
    assert!(start.elapsed().as_millis() >= 990);
}

#[test]
fn the_highest_shard_carries_into_the_next_millisecond() {
    let database = TestDatabase::with(Edition::Plain);
    let mut db = database.connect();
    db.run("SELECT shardid.create_shard(8191)");
    // Where a crash can leave it: past its millisecond's last ID, in the bits of the next.
    let full: i64 = db.value("SELECT setval('shardid_plain.generator_8191', make_id(now() + '1 hour', 8191, 1023) + 30) - 30");
    assert_eq!(db.value::<i64>("SELECT last_id FROM shardid.status WHERE shard = 8191"), full);
    assert_eq!(db.value::<i64>("SELECT next_id(8191)"), full + (1 << 23) - 1023);
}
