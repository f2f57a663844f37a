//! `lastval()` after a statement that minted.

use std::io::Write;

use shardid_harness::{Connection, Database, Server, TestDatabase};

/// Rows are marked by `n`. `late` loads the library only once its statement is running.
const TABLES: &str = "
    CREATE TABLE other (id serial, n integer);
    CREATE TABLE t (id bigint PRIMARY KEY DEFAULT next_id(), n integer CHECK (n > 0));
    CREATE TABLE serials (before serial, id bigint DEFAULT next_id(), after serial, n integer);
    CREATE FUNCTION wrapped() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT next_id() FROM pg_am LIMIT 1); END';
    CREATE TABLE late (id bigint DEFAULT wrapped(), after serial, n integer);
    CREATE TABLE split (id bigint DEFAULT next_id(), n integer) PARTITION BY HASH (n);
    CREATE TABLE split_0 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE split_1 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE audit (id bigint DEFAULT next_id());
    CREATE SEQUENCE noise;
    CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO audit DEFAULT VALUES; PERFORM next_id(); RETURN NEW; END';
    CREATE FUNCTION noise() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM nextval('noise'); RETURN NEW; END$$;
    CREATE TABLE audited (id bigint DEFAULT next_id(), n integer);
    CREATE TRIGGER a BEFORE INSERT ON audited FOR EACH ROW EXECUTE FUNCTION audit();
    CREATE TRIGGER b AFTER INSERT ON audited FOR EACH ROW EXECUTE FUNCTION audit();
    CREATE TRIGGER c AFTER INSERT ON audited EXECUTE FUNCTION noise()";

fn database() -> TestDatabase {
    let database = TestDatabase::create();
    database.connect().run(TABLES);
    database
}

/// A connection that has a stale key to offer, and has not loaded the library.
fn fresh(database: &Database) -> Connection {
    let mut db = database.connect();
    db.run("INSERT INTO other DEFAULT VALUES");
    db
}

#[track_caller]
fn assert_newest(db: &mut Connection, table: &str, after: &str) {
    let lastval = db.text("SELECT lastval()");
    assert_eq!(lastval, db.text(&format!("SELECT max(id) FROM {table}")), "{table}: {after}");
}

fn copy(db: &mut Connection, table: &str, rows: &str) -> Result<u64, postgres::Error> {
    let mut writer = db.client.copy_in(&format!("COPY {table} (n) FROM STDIN"))?;
    writer.write_all(rows.as_bytes()).unwrap();
    writer.finish()
}

#[test]
fn every_way_to_insert_gives_the_id_even_as_the_first_statement() {
    let database = database();
    let mut statements = vec![
        "INSERT INTO @ (n) VALUES (1)",
        "INSERT INTO @ (n) VALUES (1), (2), (3) RETURNING id",
        "INSERT INTO @ (n) SELECT generate_series(1, 50)",
        "WITH unread AS (INSERT INTO @ (n) VALUES (1), (2)) SELECT 1",
        "DO 'BEGIN INSERT INTO @ (n) VALUES (1); ASSERT lastval() > 2 ^ 40; END'",
        "PREPARE p AS INSERT INTO @ (n) VALUES ($1); EXECUTE p(1); DEALLOCATE p",
        "EXPLAIN INSERT INTO @ (n) VALUES (1); EXPLAIN ANALYZE INSERT INTO @ (n) VALUES (1)",
    ];
    if database.connect().value("SELECT current_setting('server_version_num')::int >= 150000") {
        statements.push("MERGE INTO @ USING (VALUES (1)) v ON false WHEN NOT MATCHED THEN INSERT (n) VALUES (1)");
    }
    for table in ["t", "serials", "late", "split", "audited"] {
        for statement in statements.iter().map(|it| it.replace('@', table)) {
            let mut db = fresh(&database);
            for _ in 0..2 {
                db.run(&statement);
                assert_newest(&mut db, table, &statement);
                db.run("INSERT INTO other DEFAULT VALUES");
                assert_newest(&mut db, "other", &statement);
            }
        }
        for begin in ["", "BEGIN", "BEGIN; SAVEPOINT s"] {
            let mut db = fresh(&database);
            db.run(begin);
            for _ in 0..2 {
                copy(&mut db, table, "1\n2\n3\n").unwrap();
                assert_newest(&mut db, table, "COPY");
                db.run("INSERT INTO other DEFAULT VALUES");
                assert_newest(&mut db, "other", "COPY");
            }
        }
    }
}

#[test]
fn a_first_copy_inside_a_function_and_a_half_fetched_portal_give_the_id() {
    let database = database();
    let file = database.home().join("rows");
    std::fs::write(&file, "1\n2\n").unwrap();
    fresh(&database).run(&format!(
        "DO $$ DECLARE got bigint; BEGIN
             COPY t (n) FROM '{}'; got := lastval(); ASSERT got = (SELECT max(id) FROM t);
         END $$",
        file.display()
    ));

    let mut db = fresh(&database);
    let mut transaction = db.client.transaction().unwrap();
    let portal = transaction.bind("INSERT INTO t (n) VALUES (1), (2) RETURNING id", &[]).unwrap();
    assert_eq!(transaction.query_portal(&portal, 1).unwrap().len(), 1);
    let lastval: i64 = transaction.query_one("SELECT lastval()", &[]).unwrap().get(0);
    assert_eq!(lastval, transaction.query_portal(&portal, 1).unwrap()[0].get::<_, i64>(0));
}

#[test]
fn every_minting_function_counts() {
    let database = database();
    let mut db = database.connect();
    db.run("CALL shardid.create_shards(4)");
    db.run("CREATE SEQUENCE flakes");
    for call in [
        "next_id(3)",
        "shard_0002.next_id()",
        "next_id_for(7)",
        "next_id_after(1)",
        "next_ids(3)",
        "shardid.next_id_in('flakes', 'twitter', 1)",
    ] {
        db.run(&format!(
            "TRUNCATE t; INSERT INTO other DEFAULT VALUES; INSERT INTO t SELECT {call}"
        ));
        assert_newest(&mut db, "t", call);
    }
}

#[test]
fn what_is_no_new_key_leaves_lastval_and_currval_alone() {
    let database = database();
    let mut db = fresh(&database);
    db.run(
        "CREATE TRIGGER a BEFORE INSERT ON other FOR EACH ROW EXECUTE FUNCTION audit();
            CREATE TRIGGER b AFTER INSERT ON other FOR EACH ROW EXECUTE FUNCTION audit()",
    );
    for statement in [
        "INSERT INTO other DEFAULT VALUES",
        "SELECT next_id(); INSERT INTO t VALUES (1, 1)",
        "UPDATE t SET id = next_id()",
        "SET LOCAL shardid.lastval = off; INSERT INTO t DEFAULT VALUES",
    ] {
        db.run(statement);
        assert_newest(&mut db, "other", statement);
    }
    // Until the statement ends, lastval() is still the parent's key.
    assert_eq!(
        db.text("INSERT INTO serials (before, after, n) VALUES (0, 0, lastval()) RETURNING n"),
        "2"
    );
    assert_eq!(db.text("SELECT currval('other_id_seq')"), "2");

    db.run("DISCARD ALL");
    db.fails("SELECT lastval()", "55000");
    db.fails("SELECT last_id()", "55000");
    db.run("INSERT INTO t DEFAULT VALUES");
    assert_newest(&mut db, "t", "DISCARD ALL");
}

#[test]
fn failed_and_nested_statements_do_not_displace_the_id() {
    let database = database();
    let mut db = fresh(&database);
    db.run(
        "CREATE FUNCTION nested(n integer) RETURNS integer LANGUAGE plpgsql AS
         'BEGIN INSERT INTO t (n) VALUES (n); RETURN 1; EXCEPTION WHEN check_violation THEN RETURN 0; END'",
    );
    for n in [1, -1] {
        db.run(&format!("INSERT INTO serials (n) VALUES (nested({n}))"));
        assert_newest(&mut db, "serials", "a nested insert");
    }
    db.fails("INSERT INTO t (n) VALUES (1), (-1)", "23514");
    db.run("BEGIN; SAVEPOINT s");
    db.fails("INSERT INTO t (n) VALUES (-1)", "23514");
    db.run("ROLLBACK TO s; INSERT INTO t VALUES (1, 1); COMMIT");
    assert_newest(&mut db, "serials", "failures");

    for (begin, end) in [("", ""), ("BEGIN; SAVEPOINT s", "ROLLBACK TO s")] {
        let mut db = fresh(&database);
        db.run(begin);
        copy(&mut db, "t", "1\n-1\n").unwrap_err();
        db.run(end);
        assert_newest(&mut db, "other", "a failed COPY");
    }
}

#[test]
fn a_role_with_no_grants_gets_its_id_and_nothing_else() {
    let database = database().with_roles();
    let (mut db, mut app) = (database.connect(), database.ordinary_role());
    db.run("GRANT INSERT ON t TO app");
    app.run("INSERT INTO t DEFAULT VALUES");
    let own = db.text("SELECT id FROM t");
    // Nor does an open transaction hold up another minter, or a dump.
    db.run("BEGIN; INSERT INTO t DEFAULT VALUES");
    assert_eq!(app.text("BEGIN READ ONLY; SELECT lastval(); COMMIT"), own);
    assert_eq!(app.text("SELECT last_value FROM shardid.lastval_seq"), "0");
    app.run("SET lock_timeout = '10s'; INSERT INTO t DEFAULT VALUES");
    app.fails("SELECT setval('shardid.lastval_seq', 1)", "42501");
    app.fails("SELECT nextval('shardid.lastval_seq')", "42501");
    let mut copy = database.restored_copy();
    copy.run("INSERT INTO t DEFAULT VALUES");
    assert_newest(&mut copy, "t", "a restore");
}

#[test]
fn each_connection_gets_its_own_id() {
    const INSERTS: &str = "DO $$ DECLARE own bigint; BEGIN FOR i IN 1..3000 LOOP
        INSERT INTO t DEFAULT VALUES RETURNING id INTO own; ASSERT lastval() = own;
    END LOOP; END $$";
    let database = database();
    database.at_once(4, |_, db| db.run(INSERTS));
    // As if every attempt lost its race.
    database.connect().run("ALTER SEQUENCE shardid.lastval_seq INCREMENT 7 CACHE 5");
    database.at_once(2, |_, db| db.run(INSERTS));
}

#[test]
fn it_starts_with_the_update_and_inserts_work_before() {
    let database = TestDatabase::create_bare();
    database.connect().run(&format!("CREATE EXTENSION shardid VERSION '0.1.0-frozen'; {TABLES}"));
    let mut db = fresh(&database);
    db.run("INSERT INTO t DEFAULT VALUES");
    assert_eq!(db.text("SELECT currval('other_id_seq')"), "1");
    database.connect().run("ALTER EXTENSION shardid UPDATE");
    db.run("INSERT INTO t DEFAULT VALUES");
    assert_newest(&mut db, "t", "the update");
}

#[test]
fn it_writes_no_wal_for_each_row_and_works_after_a_crash_and_a_promotion() {
    let mut primary = Server::builder().set("autovacuum = off").start();
    let mut db = primary.connect();
    db.run(TABLES);
    let standby = primary.standby("+0");
    let mut wal_bytes = |setting: &str| -> i64 {
        let start = db.text(&format!(
            "TRUNCATE t; SET shardid.lastval = {setting}; SELECT pg_current_wal_insert_lsn()"
        ));
        db.run("DO 'BEGIN FOR i IN 1..2000 LOOP INSERT INTO t DEFAULT VALUES; END LOOP; END'");
        db.value(&format!("SELECT (pg_current_wal_insert_lsn() - '{start}')::bigint"))
    };
    let (off, on) = (wal_bytes("off"), wal_bytes("on"));
    assert!(on < off * 5 / 4, "{on} bytes against {off}");

    standby.wait_until_caught_up_with(&primary);
    let mut reader = standby.connect();
    reader.fails("INSERT INTO t DEFAULT VALUES", "25006");
    reader.fails("SELECT lastval()", "55000");
    standby.promote();
    primary.crash_and_recover();
    for mut db in [reader, primary.connect()] {
        db.run("INSERT INTO t DEFAULT VALUES");
        assert_newest(&mut db, "t", "recovery");
    }
}
