//! `sql/plain/to_extension.sql`

use std::collections::{BTreeSet, HashSet};
use std::thread;

use shardid_harness::manual::repository_path;
use shardid_harness::{Connection, DATABASE_OWNER, Database, Edition, TestDatabase, output_of};

fn conversion() -> String {
    std::fs::read_to_string(repository_path("sql/plain/to_extension.sql")).unwrap()
}

fn definitions(db: &mut Connection) -> BTreeSet<String> {
    db.column(include_str!("../ids/definitions.sql")).into_iter().collect()
}

fn with_shards() -> TestDatabase {
    let database = TestDatabase::with(Edition::Plain);
    database.connect().run("CALL shardid.create_shards(8)");
    database
}

#[test]
fn the_result_is_a_fresh_install() {
    let (converted, fresh) = (with_shards(), TestDatabase::bare_for(Edition::Plain));
    converted.superuser().run(&conversion());
    converted.restored_copy().run("SELECT next_id(5)");
    fresh.connect().run("CREATE EXTENSION shardid; CALL shardid.create_shards(8)");
    let [converted, fresh] = [&converted, &fresh].map(|database| {
        let mut db = database.superuser();
        let mut all = definitions(&mut db);
        all.extend(db.column::<String>(
            "SELECT concat_ws(' ', oid::regclass, relowner::regrole, relacl) FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'v', 'S')
             UNION ALL SELECT concat_ws(' ', oid::regprocedure, proowner::regrole) FROM pg_proc WHERE oid >= 16384
             UNION ALL SELECT concat_ws(' ', nspname, nspowner::regrole) FROM pg_namespace WHERE nspname !~ '^pg_'
             UNION ALL SELECT concat_ws(' ', pg_describe_object(classoid, objoid, objsubid), initprivs) FROM pg_init_privs WHERE privtype = 'e'",
        ));
        all
    });
    let differences: Vec<_> = converted.symmetric_difference(&fresh).collect();
    assert!(differences.is_empty(), "{differences:#?}");
}

const APPLICATION: &str = r#"
    CREATE TABLE photos (
        id    bigint PRIMARY KEY DEFAULT next_id(),
        shard integer GENERATED ALWAYS AS (id_shard(id)) STORED REFERENCES shardid.shard_map,
        key   bigint CHECK (key = shardid.key_of('a')) DEFAULT shardid.key_of('a')
    );
    CREATE INDEX ON photos (id_time(id, '2019-05-06 07:08:09.123Z'));
    CREATE VIEW recent AS SELECT id, d.* FROM photos, decode_id(id) AS d WHERE id >= id_floor(now() - interval '1 day');
    CREATE MATERIALIZED VIEW places AS
        SELECT shard, server, schema_name FROM shardid.shard_map JOIN shardid.status USING (shard);
    CREATE VIEW progress AS TABLE shardid.versions;
    CREATE FUNCTION bound() RETURNS bigint RETURN next_id_for(5);
    CREATE FUNCTION unbound() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN "Our IDs".next_id(5); END';
    REVOKE EXECUTE ON FUNCTION next_ids(bigint) FROM PUBLIC;
    GRANT EXECUTE ON FUNCTION next_ids(bigint) TO app WITH GRANT OPTION;
    GRANT UPDATE (script) ON shardid.migrations TO app;
    INSERT INTO photos SELECT FROM generate_series(1, 2000);
    INSERT INTO shard_0005.t (n) SELECT generate_series(1, 1024)"#;

const CONTENTS: &str = r#"
    SET search_path = "Our IDs";
    SELECT shardid.epoch(), shardid.shard_for(1001);
    TABLE shardid.shard_map ORDER BY shard;
    TABLE shardid.migrations;
    TABLE places ORDER BY shard;
    TABLE progress ORDER BY shard;
    TABLE recent ORDER BY id;
    TABLE shard_0005.t ORDER BY id;
    SELECT pg_get_viewdef('recent'), pg_get_functiondef('bound'::regproc);
    SELECT has_function_privilege('public', 'next_ids(bigint)', 'EXECUTE'),
           has_function_privilege('app', 'next_ids(bigint)', 'EXECUTE WITH GRANT OPTION'),
           has_function_privilege('database_owner', 'next_ids(bigint)', 'EXECUTE'),
           has_column_privilege('app', 'shardid.migrations', 'script', 'UPDATE')"#;

#[test]
fn an_application_keeps_all_that_it_had_and_then_dumps_and_updates() {
    let database = TestDatabase::bare_for(Edition::Plain).with_roles();
    database.ordinary_role();
    let mut db = database.connect();
    db.run(r#"CREATE SCHEMA "Our IDs"; SET search_path = "Our IDs""#);
    db.run(&Edition::Plain.installer());
    db.run("SELECT shardid.set_epoch('2019-05-06 07:08:09.123Z'); CALL shardid.create_shards(8)");
    db.run("CALL shardid.migrate('t', 'CREATE TABLE t (id bigint PRIMARY KEY DEFAULT next_id(), n integer)')");
    for sql in [&Edition::Plain.push_ahead(0), &Edition::Plain.push_ahead(5), APPLICATION] {
        db.run(sql);
    }
    let files = "SELECT oid, relfilenode FROM pg_class WHERE relname ~ '^(photos|t$|t_pkey|places)' ORDER BY oid;
                 SELECT shard, last_id FROM shardid.status ORDER BY shard";
    let (contents, stored) = (db.text(CONTENTS), db.text(files));

    let mut superuser = database.superuser();
    superuser.run(&conversion());
    assert_eq!(db.text(files), stored);
    db.run("REFRESH MATERIALIZED VIEW places");
    let (dump, copy) = (database.home().join("dump"), database.sibling("copy", ""));
    output_of(database.client("pg_dump").args(["-U", "postgres", "-Fc", "-f"]).arg(&dump));
    let restore = ["-U", "postgres", "--exit-on-error", "-d", &copy.name];
    output_of(database.client("pg_restore").args(restore).arg(&dump));
    copy.superuser().run("SELECT shardid.grant_admin('database_owner')");
    for db in [&mut db, &mut copy.superuser()] {
        assert_eq!(db.text(CONTENTS), contents);
        assert_eq!(db.text("SELECT lanname FROM pg_proc JOIN pg_language AS l ON l.oid = prolang WHERE proname = 'last_id'"), "c");
        assert!(db.value::<bool>(
            "SELECT least(bound(), unbound(), shard_0005.next_id()) > max(id) FROM shard_0005.t"
        ));
        assert!(db.value::<bool>(
            "INSERT INTO photos DEFAULT VALUES RETURNING id > (SELECT max(id) FROM photos)"
        ));
        db.fails("SELECT shardid.set_epoch('2020-01-01')", "55000");
        db.run("CALL shardid.migrate('more', 'ALTER TABLE t ADD more text')");
        db.run("ALTER EXTENSION shardid UPDATE");
    }
    assert_eq!(superuser.text("SELECT * FROM shardid.doctor() WHERE severity = 'error'"), "");
}

#[test]
fn shard_0_without_a_schema_and_other_servers_are_carried_over() {
    let database = TestDatabase::with(Edition::Plain);
    let mut db = database.connect();
    db.run(&Edition::Plain.push_ahead(0));
    db.run(
        "SELECT shardid.create_shard(3), shardid.create_shard(4), next_id(4);
         UPDATE shardid.shard_map SET server = 'the east' WHERE shard = 4;
         INSERT INTO shardid.addresses VALUES ('the east', 'db.internal', 6432, 'o''app'), ('local', 'here.internal', 1, NULL)",
    );
    let places = "SELECT shardid.locate(0), shardid.locate(3 << 10), shardid.locate(4 << 10)";
    let (last, before) = (db.value::<i64>("SELECT next_id()"), db.text(places));
    database.superuser().run(&conversion());
    assert_eq!(db.text(places), before);
    assert_eq!(db.value::<i64>("SELECT next_id()"), last + 1);
    db.fails("SELECT next_id(4)", "55000").mentions("the east");
}

#[test]
fn a_dump_from_a_managed_server_converts_whoever_owns_the_copy() {
    let source = with_shards();
    source.connect().run(&Edition::Plain.push_ahead(5));
    let last: i64 = source.connect().value("SELECT next_id(5)");
    let dump = source.home().join("dump");
    output_of(source.client("pg_dump").args(["-Fc", "-f"]).arg(&dump));
    for (name, option, administrator) in
        [("kept", "-1", DATABASE_OWNER), ("taken", "--no-owner", "postgres")]
    {
        let copy = source.sibling(name, "OWNER postgres");
        output_of(
            copy.client("pg_restore").args(["-U", "postgres", option, "-d", &copy.name]).arg(&dump),
        );
        copy.superuser().run(&conversion());
        let mut db = copy.connect_as(administrator);
        db.run("CALL shardid.migrate('t', 'CREATE TABLE t ()')");
        assert_eq!(db.value::<i64>("SELECT next_id(5)"), last + 1);
    }
}

#[test]
fn minters_wait_or_fail_and_never_repeat() {
    let database = with_shards();
    let (mut open, mut stale) = (database.connect(), database.connect());
    open.run(&Edition::Plain.push_ahead(5));
    stale.run("SELECT next_id(5)");
    stale.run("BEGIN; SELECT 1");
    let mut ids: Vec<i64> = open.column("SELECT next_ids(10, 5)");
    open.run("BEGIN; SELECT next_id(5)");
    thread::scope(|scope| {
        scope.spawn(|| database.superuser().run(&conversion()));
        database.wait_until_blocked(1);
        let waiters = ["next_id(5)", "next_ids(3, 5)", "next_id_after(1, 5)"].map(|mint| {
            let mut db = database.connect();
            scope.spawn(move || {
                let first = db.client.query(&format!("SELECT {mint}"), &[]).unwrap_or_default();
                let retried = db.column::<i64>(&format!("SELECT {mint}"));
                first.iter().map(|row| row.get(0)).chain(retried).collect::<Vec<i64>>()
            })
        });
        database.wait_until_blocked(4);
        ids.extend(open.column::<i64>("SELECT next_ids(2000, 5)"));
        open.run("COMMIT");
        let last_plain = *ids.last().unwrap();
        ids.extend(
            waiters
                .into_iter()
                .flat_map(|it| it.join().unwrap())
                .inspect(|id| assert!(*id > last_plain)),
        );
    });
    ids.extend(stale.client.query_one("SELECT next_id(5)", &[]).map(|row| row.get::<_, i64>(0)));
    ids.extend(open.column::<i64>("SELECT next_ids(2000, 5)"));
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), ids.len());
}

/// Code that tells when a superuser has run it. A rollback does not undo `nextval`.
const TRAP: &str = "
    CREATE SEQUENCE sprung;
    CREATE FUNCTION spring() RETURNS boolean 
        RETURN CASE WHEN session_user = 'postgres' THEN nextval('sprung') > 0 ELSE true END;
    CREATE FUNCTION trap(anyelement) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.spring(); END';
    CREATE FUNCTION trigger_trap() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.spring(); RETURN NEW; END'";

fn is_sprung(database: &Database) -> bool {
    database.connect().value("SELECT is_called FROM sprung")
}

#[test]
fn the_superuser_runs_none_of_the_owners_code() {
    for (plot, converts) in [
        ("CREATE OR REPLACE FUNCTION shardid.epoch() RETURNS timestamptz RETURN CASE WHEN spring() THEN now() END", false),
        ("CREATE OR REPLACE FUNCTION shardid_plain.shard_count() RETURNS integer RETURN spring()::integer", false),
        ("CREATE INDEX ON shardid.addresses (port) WHERE trap(1)", false),
        ("CREATE STATISTICS s ON (trap(1) OR shard > 1), server FROM shardid.shard_map", false),
        ("ALTER TABLE shardid.shard_map ADD CHECK (trap(shard))", false),
        ("ALTER TABLE shardid.migrations ALTER finished SET DEFAULT spring()", false),
        ("CREATE TRIGGER t BEFORE INSERT ON shardid.shard_map FOR EACH ROW EXECUTE FUNCTION trigger_trap()", false),
        ("CREATE RULE r AS ON INSERT TO shardid.status DO INSTEAD SELECT spring()", false),
        ("CREATE TABLE child (CHECK (trap(1))) INHERITS (shardid.addresses)", false),
        ("DROP TABLE shardid.addresses;
          CREATE VIEW shardid.addresses AS SELECT 'a' AS server, spring()::text AS host, 1 AS port, 'b' AS dbname", false),
        ("CREATE VIEW shardid_plain.generator_9 AS SELECT spring()::integer AS last_value", false),
        ("CREATE OR REPLACE FUNCTION id_shard(id bigint) RETURNS integer SECURITY DEFINER RETURN spring()::integer;
          CREATE OR REPLACE FUNCTION shardid_plain.follow_map() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.spring(); RETURN NULL; END';
          CREATE FUNCTION format(text, regnamespace) RETURNS text RETURN spring()::text;
          CREATE FUNCTION setval(text, bigint) RETURNS boolean RETURN spring();
          GRANT ALL ON shardid.shard_map TO PUBLIC;
          CALL shardid.migrate('m', 'SELECT public.spring()');
          TRUNCATE shardid.shard_map, shardid.shard_versions", true),
    ] {
        let database = with_shards();
        database.connect().run(&format!("{TRAP}; {plot}"));
        let mut superuser = database.superuser();
        let outcome = superuser.client.batch_execute(&conversion());
        assert_eq!(outcome.is_ok(), converts, "{plot}: {outcome:?}");
        if converts {
            superuser.run("SELECT id_shard(next_id(5)); UPDATE shardid.shard_map SET state = state");
            assert_eq!(superuser.text("SELECT has_table_privilege('public', 'shardid.shard_map', 'TRIGGER')"), "f");
        }
        assert!(!is_sprung(&database), "{plot}");
        superuser.run("SELECT spring()");
        assert!(is_sprung(&database));
    }
}

#[test]
fn what_would_be_lost_stops_it_and_nothing_changes() {
    let database = with_shards();
    let (mut db, mut superuser) = (database.connect(), database.superuser());
    db.fails(&conversion(), "42501");
    for (obstacle, sqlstate, words, removal) in [
        ("CREATE TABLE shardid.mine ()", "2BP01", "mine", "DROP TABLE shardid.mine"),
        (
            "CREATE FUNCTION shardid.mine() RETURNS integer RETURN 1",
            "55000",
            "shardid.mine()",
            "DROP FUNCTION shardid.mine",
        ),
        ("CREATE VIEW mine AS TABLE shardid.addresses", "2BP01", "mine", "DROP VIEW mine"),
        ("CREATE VIEW mine AS SELECT shardid_plain.clock()", "2BP01", "mine", "DROP VIEW mine"),
        (
            "DROP SCHEMA shard_0005 CASCADE",
            "55000",
            "create_shard(5)",
            "SELECT shardid.create_shard(5)",
        ),
    ] {
        db.run(obstacle);
        superuser.fails(&conversion(), sqlstate).mentions(words);
        db.run("SELECT shardid_plain.mint(5)");
        db.run(removal);
    }
    let revision = "CREATE OR REPLACE FUNCTION shardid_plain.revision() RETURNS integer RETURN 0";
    db.run(revision);
    superuser.fails(&conversion(), "55000").mentions("another release");
    db.run(&Edition::Plain.installer());
    superuser.run(&conversion());
    superuser.fails(&conversion(), "55000").mentions("does not have the plain edition");
}
