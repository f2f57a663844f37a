//! Running the file: again, beside other objects, and under other people's settings.

use shardid_harness::{Edition, TestDatabase};

use crate::with_shard_5;

fn file() -> String {
    Edition::Plain.installer()
}

const OBJECTS: &str = "
    SELECT oid, pg_get_functiondef(oid), proacl FROM pg_proc WHERE oid >= 16384 ORDER BY oid;
    SELECT oid, relname, relacl FROM pg_class WHERE oid >= 16384 ORDER BY oid";

#[test]
fn running_it_again_changes_nothing_and_holds_up_no_minter() {
    let database = TestDatabase::bare_for(Edition::Plain);
    let mut db = database.connect();
    db.run("CREATE SCHEMA ids; SET search_path = ids");
    db.run(&file());
    db.run("SELECT shardid.set_epoch('2020-02-02'); CALL shardid.create_shards(8)");
    db.run("CREATE TABLE t (id bigint DEFAULT next_id(5)); CREATE INDEX ON t (id_shard(id))");
    db.run(&Edition::Plain.push_ahead(5));
    db.run("INSERT INTO t DEFAULT VALUES; REVOKE EXECUTE ON FUNCTION next_ids(bigint) FROM PUBLIC");
    db.run("SET search_path = public");
    let before = db.text(OBJECTS);

    db.run(&format!("BEGIN; {}", file()));
    database.connect().run("SET lock_timeout = '10 s'; INSERT INTO ids.t DEFAULT VALUES");
    assert_eq!(db.text("SHOW search_path"), "public");
    db.run("COMMIT");
    assert_eq!(db.text(OBJECTS), before);
    assert!(db.value::<bool>("SELECT ids.next_id(5) > max(id) FROM ids.t"));
}

#[test]
fn a_later_file_updates_and_an_earlier_one_is_refused() {
    let database = with_shard_5();
    let mut db = database.connect();
    let later = file()
        .replace("this_revision CONSTANT integer := ", "this_revision CONSTANT integer := 1 + ")
        .replace("has not minted an ID yet", "is new");
    db.run(&later);
    db.fails("SELECT last_id()", "55000").mentions("is new");
    db.fails(&file(), "55000").mentions("a later shardid");
    database.superuser().fails(&later, "42501").mentions("database_owner");
}

#[test]
fn another_next_id_is_an_error_even_to_a_psql_that_goes_on() {
    let database = TestDatabase::bare_for(Edition::Plain);
    let mut db = database.connect();
    db.run("CREATE FUNCTION next_id(OUT result bigint) RETURN 7; CREATE TABLE t (id bigint DEFAULT next_id())");
    let before = db.text(OBJECTS);
    let script = shardid_harness::manual::repository_path("sql/plain/shardid.sql");
    let output = database.client("psql").args(["-X", "-f"]).arg(script).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(complaint.contains("function public.next_id() already exists"), "{complaint}");
    assert_eq!(complaint.matches("ERROR").count(), 1);
    assert_eq!(db.text(OBJECTS), before);

    db.run("SET search_path = nowhere");
    db.fails(&file(), "3F000");
    db.run("RESET search_path; ALTER FUNCTION next_id RENAME TO old_next_id");
    db.run(&file());
}

#[test]
fn default_privileges_neither_give_anything_away_nor_stop_minting() {
    let database = TestDatabase::bare_for(Edition::Plain).with_roles();
    let (mut app, mut db) = (database.ordinary_role(), database.connect());
    for objects in ["TABLES", "SEQUENCES", "SCHEMAS"] {
        db.run(&format!(
            "ALTER DEFAULT PRIVILEGES GRANT ALL ON {objects} TO app WITH GRANT OPTION;
             ALTER DEFAULT PRIVILEGES GRANT ALL ON {objects} TO PUBLIC"
        ));
    }
    db.run("ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC");
    db.run(&file());
    db.run("SELECT shardid.create_shard(5)");
    let given = "
        SELECT DISTINCT grantee, privilege_type
        FROM pg_namespace AS n JOIN pg_class ON relnamespace = n.oid, aclexplode(relacl || nspacl)
        WHERE nspname ~ '^shardid' AND grantee <> nspowner ORDER BY 2";
    assert_eq!(db.text(given), "0|SELECT\n0|USAGE");
    app.run(
        "SELECT decode_id(next_id(5)), next_ids(2), last_id(), lastval(); TABLE shardid.status",
    );
}

#[test]
fn running_it_again_mends_a_restore_that_left_out_the_grants() {
    let database = with_shard_5().with_roles();
    database.ordinary_role();
    let mut copy = database.restored_part(&["--no-acl", "--no-owner"]);
    copy.run(&file());
    database.superuser().run("GRANT app TO database_owner");
    copy.run("SET ROLE app; SELECT next_id(5), lastval(); TABLE shardid.status");
}

/// Gives every operator, function and type of `pg_catalog` that it can a failing double.
const DECOYS: &str = "
    DO $$ DECLARE it record; BEGIN
        FOR it IN SELECT DISTINCT proname, oidvectortypes(proargtypes) AS types, prorettype::regtype FROM pg_proc
                  WHERE pronamespace = 'pg_catalog'::regnamespace AND prokind = 'f' AND oid IN (
                      SELECT oprcode FROM pg_operator WHERE oprleft IN (16, 20, 23, 25, 1184, 2205)
                      UNION SELECT oid FROM pg_proc WHERE proname ~ 'val$|^(to_reg|pg_seq|clock_|format$|set_config|current_s)')
        LOOP BEGIN
            EXECUTE format('CREATE FUNCTION public.%I(%s) RETURNS %s LANGUAGE plpgsql AS ''BEGIN RAISE division_by_zero; END''',
                           it.proname, it.types, it.prorettype);
        EXCEPTION WHEN feature_not_supported THEN END; END LOOP;
        FOR it IN SELECT oprname, oprleft::regtype, oprright::regtype, proname FROM pg_operator JOIN pg_proc AS p ON p.oid = oprcode
                  WHERE oprleft IN (16, 20, 23, 25, 1184, 2205) AND proname IN (SELECT proname FROM pg_proc WHERE oid >= 16384)
        LOOP
            EXECUTE format('CREATE OPERATOR public.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = public.%I)',
                           it.oprname, it.oprleft, it.oprright, it.proname);
        END LOOP;
    END $$;
    CREATE DOMAIN pg_temp.regclass AS integer CHECK (false);
    CREATE DOMAIN pg_temp.text AS integer CHECK (false);
    CREATE TEMPORARY SEQUENCE latest;
    CREATE TEMPORARY VIEW turn_5 AS SELECT;
    SET search_path = public, pg_catalog";

#[test]
fn no_name_is_looked_up_on_the_callers_path() {
    let database = TestDatabase::bare_for(Edition::Plain);
    let mut db = database.connect();
    db.run(DECOYS);
    db.fails("SELECT 1::bigint >> 1", "22012");
    for sql in [
        &file(),
        &file(),
        "SELECT shardid.set_epoch('2020-01-01')",
        "CALL shardid.create_shards(300)",
        "CALL shardid.migrate('t', 'CREATE TABLE t (id bigint DEFAULT next_id())')",
        "INSERT INTO shard_0005.t SELECT FROM generate_series(1, 3000)",
        "SELECT next_id(), next_ids(3), next_id_after(last_id()), next_id_for(5), next_id_beside(1), next_id_anywhere()",
        "SELECT decode_id(1), id_time(1, now()), make_id(now(), 1, 1), id_floor(now()), id_ceil(now())",
        "SELECT shardid.locate(1), shardid.key_of('a'); TABLE shardid.status; TABLE shardid.versions",
        "UPDATE shardid.shard_map SET server = 'east'",
    ] {
        db.run(sql);
    }
    db.fails("SELECT next_id(5)", "55000");
    db.fails("SELECT pg_catalog.currval('pg_temp.latest')", "55000");
}
