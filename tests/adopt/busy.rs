//! Adopting tables that are in use.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use shardid_harness::{Database, TestDatabase, manual};

use crate::{assert_mints, narrow_columns};

const TABLES: &str = "
    CREATE TABLE accounts (id serial PRIMARY KEY, name text);
    CREATE TABLE payments (id bigserial PRIMARY KEY, account_id integer NOT NULL REFERENCES accounts);
    CREATE TABLE wide (account_id bigint REFERENCES accounts) PARTITION BY HASH (account_id);
    CREATE TABLE wide_all PARTITION OF wide FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    INSERT INTO accounts (name) VALUES ('old')";
const ADOPT: &str = "SELECT shardid.adopt('accounts')";
const PARENT_FIRST: &str =
    "INSERT INTO accounts (name) VALUES ('new'); INSERT INTO payments (account_id) VALUES (1)";
const CHILD_FIRST: &str =
    "INSERT INTO payments (account_id) VALUES (1); UPDATE accounts SET name = name WHERE id = 1";

/// Runs `work` while a connection repeats each transaction. None may fail, and none may be lost.
fn under_load(database: &Database, transactions: &[&str], work: impl FnOnce() + Send) {
    let mut db = database.connect();
    let mut payments = || db.value::<i64>("SELECT count(*) FROM payments");
    let (before, is_done, began) = (payments(), AtomicBool::new(false), Instant::now());
    let committed: i64 = thread::scope(|scope| {
        scope.spawn(|| {
            database
                .connect()
                .wait_until(&format!("SELECT count(*) > {before} + 50 FROM payments"));
            work();
            is_done.store(true, Ordering::Relaxed);
        });
        let counts = database.at_once(transactions.len(), |number, db| {
            let mut count = 0;
            loop {
                let is_last = is_done.load(Ordering::Relaxed);
                db.run(transactions[number]);
                count += 1;
                if is_last {
                    return count;
                }
                assert!(began.elapsed() < Duration::from_secs(120), "the work never ended");
            }
        });
        counts.into_iter().sum()
    });
    assert_eq!(payments(), before + committed);
}

#[test]
fn no_writer_fails_in_whichever_order_it_locks() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run(TABLES);
    under_load(&database, &[PARENT_FIRST, CHILD_FIRST, CHILD_FIRST], || db.run(ADOPT));
    assert_eq!(narrow_columns(&mut db), "");
    assert_mints(&mut db, "accounts", "id");
}

#[test]
fn a_writer_that_holds_one_table_can_go_on_to_another() {
    for (first, then) in [
        ("LOCK payments IN ROW EXCLUSIVE MODE", "INSERT INTO payments (account_id) VALUES (1)"),
        ("LOCK wide_all IN ROW EXCLUSIVE MODE", "INSERT INTO wide_all VALUES (1)"),
        ("INSERT INTO accounts DEFAULT VALUES", "INSERT INTO payments (account_id) VALUES (1)"),
        ("SELECT nextval('accounts_id_seq')", "INSERT INTO accounts VALUES (lastval())"),
    ] {
        let database = TestDatabase::create();
        let (mut db, mut writer) = (database.connect(), database.connect());
        db.run(TABLES);
        writer.run(&format!("BEGIN; {first}"));
        thread::scope(|scope| {
            scope.spawn(|| db.run(ADOPT));
            database.wait_until_blocked(1);
            writer.run(&format!("{then}; COMMIT"));
        });
        assert_mints(&mut db, "accounts", "id");
    }
}

#[test]
fn timeouts_and_a_cancel_end_the_tries_and_readers_pass_between_them() {
    let database = TestDatabase::create();
    let (mut db, mut idle) = (database.connect(), database.connect());
    db.run(TABLES);
    let (pid, idle_pid) = (db.pid(), idle.pid());
    idle.run("BEGIN; TABLE payments");
    db.fails(&format!("SET lock_timeout = 300; {ADOPT}"), "55P03")
        .mentions(&format!("public.payments, in use by process {idle_pid}"));
    db.fails(&format!("SET statement_timeout = 300; {ADOPT}"), "57014");
    thread::scope(|scope| {
        scope.spawn(|| db.fails(ADOPT, "57014"));
        database.wait_until_blocked(1);
        database.connect().run(&format!(
            "SET statement_timeout = '30s'; TABLE payments; TABLE accounts; SELECT pg_cancel_backend({pid})"
        ));
    });
    assert_eq!(narrow_columns(&mut db), "accounts.id payments.account_id");
    idle.run("COMMIT");
    assert_eq!(
        db.text(&format!("SET lock_timeout = '1min'; {ADOPT}; SHOW lock_timeout")),
        "\n1min"
    );
}

#[test]
fn it_is_the_one_to_fail_when_a_writer_waits_for_an_earlier_lock() {
    let database = TestDatabase::create().with_roles();
    let (mut db, mut writer) = (database.connect(), database.connect());
    db.run(TABLES);
    db.run("BEGIN; SELECT shardid.lock_tables('accounts')");
    thread::scope(|scope| {
        scope.spawn(|| writer.run(CHILD_FIRST));
        database.wait_until_blocked(1);
        db.fails(ADOPT, "40P01").mentions("lock_tables");
        db.run("ROLLBACK");
    });
    database.ordinary_role().fails("SELECT shardid.lock_tables('accounts')", "42501");
    db.fails("SELECT shardid.lock_tables('accounts', NULL)", "22004");
}

#[test]
fn the_manual_widens_online_with_no_rewrite_and_no_failed_writer() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    let blocks = manual::blocks("docs/adopting.md", "sql");
    let tables = blocks.iter().position(|it| it.starts_with("CREATE TABLE accounts")).unwrap();
    db.run(&blocks[tables]);
    let files = "SELECT pg_relation_filenode('accounts'), pg_relation_filenode('payments')";
    let before = db.text(files);
    under_load(&database, &[PARENT_FIRST, CHILD_FIRST], || {
        manual::run_script(&database, &blocks[tables + 1]);
    });
    assert_eq!(db.text(files), before);
    assert_eq!(narrow_columns(&mut db), "");
    assert_eq!(
        db.text("SELECT count(*) FROM payments WHERE id <= 20000 AND account_id = id"),
        "20000"
    );
    assert_mints(&mut db, "accounts", "id");
    db.fails("INSERT INTO payments (account_id) VALUES (-1)", "23503");
    assert_eq!(db.text("SELECT * FROM shardid.doctor()"), "");
}
