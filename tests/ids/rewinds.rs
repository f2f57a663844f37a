//! `shardid.rewind` and keys from the future, where no clock needs to move.

use std::thread;

use shardid_harness::{Connection, Server, TestDatabase};

const TABLE: &str = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT next_id())";
const REWIND: &str = "SELECT shardid.rewind(0)";
const FINDINGS: &str = "SELECT subject, problem FROM shardid.doctor()";

/// Mints as a clock would that had reached `id`.
fn mint_after(id: &str) -> String {
    format!("SET LOCAL shardid.max_skew = '1d'; SELECT next_id_after({id})")
}

/// Puts shard 0 an hour ahead, and returns the first ID there, which no table holds.
fn run_ahead(db: &mut Connection) -> i64 {
    db.text(&mint_after("id_floor(now() + '1 hour')")).parse().unwrap()
}

/// The first and last of 100 future IDs in table `t`.
fn store_ahead(db: &mut Connection) -> (i64, i64) {
    let first = run_ahead(db);
    db.run(&format!("INSERT INTO t VALUES ({first})"));
    db.run("INSERT INTO t SELECT FROM generate_series(1, 99)");
    (first, db.value("SELECT max(id) FROM t"))
}

fn is_at_the_clock(db: &mut Connection) -> bool {
    db.value("SELECT id_time(next_id()) < clock_timestamp() + '1 min'")
}

#[track_caller]
fn assert_skips(db: &mut Connection, (first, last): (i64, i64)) {
    assert!(is_at_the_clock(db));
    assert!(db.text(&mint_after(&first.to_string())).parse::<i64>().unwrap() > last);
}

#[test]
fn a_rollback_undoes_a_rewind_and_its_transaction_cannot_mint() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run(TABLE);
    let range = store_ahead(&mut db);
    db.run(&format!("BEGIN; {REWIND}"));
    db.fails("SELECT next_id()", "55000").mentions("Commit first");
    db.run(&format!("ROLLBACK; BEGIN; SAVEPOINT s; {REWIND}; ROLLBACK TO s"));
    assert!(!is_at_the_clock(&mut db));
    db.run("COMMIT");
    assert_eq!(db.text("TABLE shardid.spent"), "");
    db.run(&format!("BEGIN; SELECT next_id(); SAVEPOINT s; {REWIND}; RELEASE s; COMMIT"));
    assert_skips(&mut db, range);
}

#[test]
fn a_rewind_waits_for_open_minters_and_reaches_old_snapshots() {
    let database = TestDatabase::create();
    let [mut db, mut open, mut old, mut other] = [(); 4].map(|()| database.connect());
    db.run(&format!("{TABLE}; SELECT shardid.create_shard(1)"));
    old.run("SELECT next_id()");
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    other.run("SELECT next_id(1)");
    open.run("BEGIN");
    let first = run_ahead(&mut open);
    open.run(&format!("INSERT INTO t VALUES ({first})"));
    let last = thread::scope(|scope| {
        scope.spawn(|| db.run(REWIND));
        database.wait_until_blocked(1);
        let last: i64 = open.value("SELECT max(id) FROM next_ids(50) AS id");
        open.run("COMMIT");
        last
    });
    assert_eq!(db.text("SELECT first_id, last_id FROM shardid.spent"), format!("{first}|{last}"));
    assert!(is_at_the_clock(&mut other));
    assert_skips(&mut old, (first, last));
    old.fails(REWIND, "55000").mentions("READ COMMITTED");
}

#[test]
fn a_wrong_first_id_is_refused_and_changes_nothing() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run(TABLE);
    let (first, last) = store_ahead(&mut db);
    for (id, reason) in [
        ((first + 1024).to_string(), "an ID of shard 1"),
        ("-1".into(), "no shard"),
        ("make_id(now(), 0, 0)".into(), "not in the future"),
        ((last + 1).to_string(), "above its last ID"),
        ((first + 1).to_string(), &format!("public.t.id holds future ID {first}")),
    ] {
        db.fails(&format!("SELECT shardid.rewind(0, {id})"), "22023").mentions(reason);
    }
    db.fails("SELECT shardid.rewind(NULL)", "22004");
    db.fails("SELECT shardid.rewind(8192)", "22003");
    db.fails("SELECT shardid.rewind(7)", "42704");
    db.run("TRUNCATE t");
    db.fails(REWIND, "55000").mentions("no column holds");
    assert_eq!(db.text("TABLE shardid.spent"), "");
    db.run(&format!("SELECT shardid.rewind(0, {first})"));
    assert_skips(&mut db, (first, last));
}

#[test]
fn the_first_id_is_found_in_every_kind_of_column() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("CALL shardid.create_shards(2); CREATE DOMAIN key AS bigint DEFAULT next_id()");
    for (table, definition) in [
        (r#""Odd ""name""""#, r#"("t" numeric DEFAULT next_id_for(0))"#),
        ("by_domain", "(shard key)"),
        ("shard_0000.own", "(id bigint DEFAULT shard_0000.next_id())"),
        ("shard_0000.filled", "(id bigint PRIMARY KEY)"),
        (
            "parent",
            "(id bigint DEFAULT next_id(0)) PARTITION BY RANGE (id);
             CREATE TABLE attached (id bigint); ALTER TABLE parent ATTACH PARTITION attached DEFAULT",
        ),
    ] {
        db.run(&format!("CREATE TABLE {table} {definition}"));
        let first = run_ahead(&mut db);
        // The second is lower, but of shard 1.
        db.run(&format!("INSERT INTO {table} VALUES ({first}), (make_id(now() + '30 min', 1, 0))"));
        db.run(REWIND);
        assert_eq!(db.value::<i64>("SELECT max(first_id) FROM shardid.spent"), first, "{table}");
    }
}

#[test]
fn rows_that_the_administrator_cannot_see_are_not_taken_for_none() {
    let database = TestDatabase::create().with_roles();
    let (mut app, mut db) = (database.ordinary_role(), database.connect());
    db.run(TABLE);
    let range = store_ahead(&mut db);
    app.fails(REWIND, "42501").mentions("grant_admin");
    db.run("SELECT shardid.grant_admin('app')");
    app.fails(REWIND, "42501").mentions("public.t.id");
    db.run("GRANT SELECT ON t TO app; ALTER TABLE t ENABLE ROW LEVEL SECURITY");
    app.fails(REWIND, "42501").mentions("public.t.id");
    app.run(&format!("SELECT shardid.rewind(0, {})", range.0));
    assert_skips(&mut db, range);
}

#[test]
fn a_table_is_searched_with_no_more_than_its_owners_rights() {
    let database = TestDatabase::create().with_roles();
    let (mut app, mut db) = (database.ordinary_role(), database.connect());
    db.run("GRANT CREATE ON SCHEMA public TO app");
    app.run(&format!(
        "{TABLE};
         CREATE FUNCTION zero() RETURNS bigint IMMUTABLE LANGUAGE plpgsql
             AS $$ BEGIN ASSERT current_user = 'app'; RETURN 0; END $$;
         CREATE INDEX ON t ((id + zero()))"
    ));
    let first = run_ahead(&mut db);
    app.run(&format!("INSERT INTO t VALUES ({first})"));
    database.connect().run(REWIND);
    assert_skips(&mut db, (first, first));
}

#[test]
fn the_range_outlives_shard_0_getting_its_schema_and_losing_its_sequence() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run(TABLE);
    let range = store_ahead(&mut db);
    db.run(REWIND);
    db.fails("SELECT shardid.set_epoch('2020-01-01')", "55000");
    db.run("SELECT shardid.create_shard(0)");
    assert!(is_at_the_clock(&mut db));
    db.run("DROP SEQUENCE shard_0000.id_seq; SELECT shardid.create_shard(0)");
    assert_skips(&mut db, range);
}

#[test]
fn adopting_a_table_cannot_push_a_shard_into_a_range() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run(TABLE);
    let (first, last) = store_ahead(&mut db);
    db.run(REWIND);
    db.run(&format!("CREATE TABLE old AS SELECT {first} AS id"));
    db.fails("SELECT shardid.adopt('old', 'id', 0)", "22008");
    assert!(is_at_the_clock(&mut db));
    db.run("SET shardid.max_skew = '1d'; SELECT shardid.adopt('old', 'id', 0)");
    assert!(db.value::<i64>("SELECT next_id()") > last);
}

#[test]
fn a_shard_that_ran_ahead_in_the_first_release_is_rewound_after_the_update() {
    let database = TestDatabase::create().with_roles();
    database.ordinary_role();
    let old = database.sibling("old", "");
    let (mut db, mut minter) = (old.connect(), old.connect());
    db.run(&format!(
        "CREATE EXTENSION shardid VERSION '0.1.0-frozen'; {TABLE}; GRANT SELECT ON t TO app;
         SELECT shardid.grant_admin('app'), shardid.create_shard(1)"
    ));
    let range = store_ahead(&mut db);
    assert!(db.text(FINDINGS).contains("ahead of the clock"));
    db.run("ALTER EXTENSION shardid UPDATE");
    minter.run("SELECT next_id(1)");
    old.connect_as("app").run(REWIND);
    assert_skips(&mut minter, range);
}

#[test]
fn doctor_reports_rows_loaded_from_a_database_with_an_earlier_epoch() {
    let database = TestDatabase::create();
    let mut source = database.sibling("source", "").connect();
    source.run("CREATE EXTENSION shardid; SELECT shardid.set_epoch('2020-01-01')");
    let key: i64 = source.value("SELECT next_id()");
    let mut db = database.connect();
    db.run(&format!("{TABLE}; INSERT INTO t DEFAULT VALUES"));
    assert_eq!(db.text(FINDINGS), "");
    db.run(&format!("INSERT INTO t VALUES ({key})"));
    let finding = db.text(FINDINGS);
    assert!(
        finding.starts_with(&format!("public.t.id|it holds keys from the future, from {key}")),
        "{finding}"
    );
    let remedy = db.text("SELECT remedy FROM shardid.doctor()");
    assert_eq!(db.text(&remedy), "1");
}

#[test]
fn a_connection_that_has_another_library_stops_a_rewind() {
    let server = Server::start();
    let (mut db, mut old) = (server.connect(), server.connect());
    db.run(TABLE);
    store_ahead(&mut db);
    let copy = server.home().join("shardid.so");
    let library =
        db.text("SELECT setting || '/shardid.so' FROM pg_config WHERE name = 'PKGLIBDIR'");
    std::fs::copy(library, &copy).unwrap();
    old.run(&format!("LOAD '{}'", copy.display()));
    let pid = old.text("SELECT pg_backend_pid()");
    db.fails(REWIND, "55000").mentions(&format!("ARRAY[{pid}]"));
    db.run(&format!("SELECT pg_terminate_backend({pid}, 60000)"));
    db.run(REWIND);
}
