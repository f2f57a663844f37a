//! What a move refuses, and what stops it before the switch.

use shardid_harness::{Cluster, Server};

use crate::{PHOTOS, assert_no_trace_of_a_move, migrate, move_until, routed};

#[test]
fn a_refused_move_changes_nothing() {
    let mut cluster = Cluster::start(1);
    let mut db = cluster.connect();
    db.run("CALL shardid.create_shards(2)");
    db.run(&migrate("photos", PHOTOS));
    const MOVE: &str = "CALL shardid.move_shard(1, 'a')";
    for (change, words, undo) in [
        ("ALTER TABLE photos SET UNLOGGED", "unlogged", "ALTER TABLE photos SET LOGGED"),
        (
            "ALTER TABLE photos REPLICA IDENTITY NOTHING",
            "replica identity",
            "ALTER TABLE photos REPLICA IDENTITY DEFAULT",
        ),
        ("CREATE EXTENSION btree_gist", "extension btree_gist", "DROP EXTENSION btree_gist"),
        (
            "CREATE TYPE e AS ENUM (); CREATE TABLE public.t (e e[])",
            "column e of table public.t",
            "DROP TABLE public.t; DROP TYPE e",
        ),
        (
            "CREATE TABLE g (n int GENERATED ALWAYS AS (1) STORED PRIMARY KEY)",
            "generated column n",
            "DROP TABLE g",
        ),
        (
            "CREATE EXTENSION citext SCHEMA public; CREATE TABLE c (city public.citext); ALTER TABLE c REPLICA IDENTITY FULL",
            "column city of type public.citext",
            "DROP EXTENSION citext CASCADE; DROP TABLE c",
        ),
        (
            "CREATE DOMAIN d AS json[]; CREATE TABLE j (n numeric(5, 2), notes d); ALTER TABLE j REPLICA IDENTITY FULL",
            "column notes",
            "DROP TABLE j; DROP DOMAIN d",
        ),
        ("CREATE TABLE p (amount numeric); ALTER TABLE p REPLICA IDENTITY FULL", "column amount", "DROP TABLE p"),
        ("CREATE TABLE k (n int PRIMARY KEY DEFERRABLE)", "not deferrable", "DROP TABLE k"),
        (
            "ALTER TABLE photos ADD image oid; SELECT lo_create(7)",
            "column image of table shard_0001.photos",
            "ALTER TABLE photos DROP image; SELECT lo_unlink(7)",
        ),
        (
            "CREATE SEQUENCE public.s; ALTER TABLE photos ALTER user_id SET DEFAULT nextval('public.s')",
            "sequence public.s",
            "DROP SEQUENCE public.s CASCADE",
        ),
        (
            "CREATE SEQUENCE public.s; CREATE DOMAIN n AS int DEFAULT nextval('public.s'); ALTER TABLE photos ADD n n",
            "type shard_0001.n takes values from sequence public.s",
            "DROP DOMAIN n CASCADE; DROP SEQUENCE public.s",
        ),
        (
            "CREATE TABLE e (at timestamptz PRIMARY KEY CONSTRAINT ahead CHECK (at >= now())); INSERT INTO e VALUES (now())",
            "ahead of table shard_0001.e no longer holds",
            "DROP TABLE e",
        ),
        (
            "CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM FROM photos; RETURN 1; END';
             CREATE TABLE g (n int PRIMARY KEY, m int GENERATED ALWAYS AS (f(n)) STORED); INSERT INTO g VALUES (1)",
            "generated column m of table shard_0001.g fails",
            "DROP TABLE g; DROP FUNCTION f",
        ),
        ("CREATE VIEW public.v AS TABLE photos", "view public.v", "DROP VIEW public.v"),
        ("CREATE TABLE public.t (p bigint REFERENCES photos)", "public.t", "DROP TABLE public.t"),
    ] {
        db.run(&format!("SET search_path = shard_0001; {change}"));
        db.fails(MOVE, "55000").mentions(words);
        db.run(&format!("{undo}; RESET search_path"));
    }
    db.run("CREATE TABLE accounts (id bigint DEFAULT next_id(), other bigint DEFAULT next_id(1))");
    db.fails("CALL shardid.move_shard(0, 'a')", "55000").mentions("accounts.id");
    db.fails(MOVE, "55000").mentions("accounts.other");
    db.run("DROP TABLE accounts");
    db.fails(&format!("SELECT; {MOVE}"), "25001");
    db.fails("CALL shardid.move_shard(2, 'a')", "42704");
    db.fails("CALL shardid.move_shard(8192, 'a')", "22003");
    db.fails("CALL shardid.move_shard(1, 'z')", "42704");
    db.fails("CALL shardid.move_shard(1, NULL)", "22004");
    db.fails("CALL shardid.drain(NULL)", "22004");

    let mut a = cluster.server("a").connect();
    a.run("CREATE SCHEMA shard_0001");
    db.fails(MOVE, "55000").mentions("already exists");
    a.run("DROP SCHEMA shard_0001; UPDATE shardid.config SET epoch = '2020-01-01 UTC'");
    db.fails(MOVE, "55000").mentions("epoch");
    a.run("UPDATE shardid.config SET epoch = NULL");

    let collate = |name: &str| {
        format!("UPDATE pg_database SET datcollate = '{name}' WHERE datname = 'postgres'")
    };
    a.run(&collate("C.UTF-8"));
    db.fails(MOVE, "55000").mentions("its LC_COLLATE is C.UTF-8, and the source's is C");
    a.run(&collate("C"));

    const SHARED: &str = "CREATE FUNCTION public.unit() RETURNS text RETURN";
    db.run(&format!(
        "{SHARED} 'kg'; ALTER TABLE shard_0001.photos ALTER caption SET DEFAULT unit()"
    ));
    db.fails(MOVE, "42883").mentions("migrate_servers");
    a.run(&format!("{SHARED} 'lb'"));
    db.fails(MOVE, "55000").mentions("function public.unit() is not the same");
    db.run("DROP FUNCTION unit CASCADE");

    for names in ["'*'", r#"'ANY 1 (east, "*")'"#, "''"] {
        db.run(&format!("ALTER SYSTEM SET synchronous_standby_names = {names}"));
        db.run("SELECT pg_reload_conf()");
        db.wait_until(&format!("SELECT current_setting('synchronous_standby_names') = {names}"));
        if names.contains('*') {
            db.fails(MOVE, "55000").mentions("would count as a standby");
        }
    }

    db.run("SELECT pg_create_physical_replication_slot('s' || n) FROM generate_series(1, 9) n");
    db.fails(MOVE, "55000").mentions("max_replication_slots");
    db.run("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    cluster.coordinator.configure("wal_level = replica");
    cluster.coordinator.crash_and_recover();
    let mut db = cluster.connect();
    db.fails(MOVE, "55000").mentions("wal_level");

    assert_no_trace_of_a_move(&cluster);
    assert_eq!(db.text("TABLE shardid.moves"), "");
    assert_eq!(
        a.text("SELECT to_regnamespace('shard_0001'), (SELECT count(*) FROM pg_extension)"),
        "|2"
    );
}

#[test]
fn a_row_that_the_targets_lookup_table_lacks_stops_the_move() {
    const MOVE: &str = "CALL shardid.move_shard(0, 'a')";
    let logging = Cluster::builder(Server::builder()).set("logging_collector = on");
    let cluster = Cluster::unjoined(&logging, 1);
    cluster.add(0);
    let (mut db, mut a) = (cluster.connect(), cluster.server("a").connect());
    for server in [&mut db, &mut a] {
        server.run(
            "CREATE TABLE countries (code text PRIMARY KEY); INSERT INTO countries VALUES ('fr')",
        );
    }
    db.run("CALL shardid.create_shards(1)");
    db.run(&migrate(
        "people",
        "CREATE TABLE people (id int PRIMARY KEY, country text REFERENCES countries)",
    ));
    db.run("INSERT INTO countries VALUES ('nz'), ('pe'); INSERT INTO shard_0000.people VALUES (1, 'fr'), (2, 'nz')");
    db.fails(MOVE, "23503").mentions("(nz)").mentions("abort_move");
    a.run("INSERT INTO countries VALUES ('nz')");

    db.run(&move_until(0, "a", "switching", false));
    db.run("INSERT INTO shard_0000.people VALUES (3, 'pe')");
    db.fails(MOVE, "55000").mentions("replication fails").mentions("people_country_fkey");
    db.run("INSERT INTO shard_0000.people VALUES (4, 'fr')");
    a.run("INSERT INTO countries VALUES ('pe')");
    db.run(MOVE);
    assert_eq!(
        a.text("SELECT count(*) FROM shard_0000.people JOIN countries ON code = country"),
        "4"
    );
    db.run("DELETE FROM countries");
    assert_no_trace_of_a_move(&cluster);
}

#[test]
fn a_first_copy_that_fails_is_reported() {
    let cluster = Cluster::start(1);
    let mut db = routed(&cluster, 1, "local");
    db.run("INSERT INTO shard_0000.photos (user_id) VALUES (0)");
    db.run(&move_until(0, "a", "copying", false));
    let mut a = cluster.server("a").connect();
    a.run("ALTER TABLE shard_0000.photos ADD CONSTRAINT picky CHECK (user_id = 1)");
    db.fails("CALL shardid.move_shard(0, 'a')", "55000").mentions("replication fails");
    db.run("CALL shardid.abort_move(0)");
    assert_no_trace_of_a_move(&cluster);
}

#[test]
fn other_publications_are_warned_of() {
    let cluster = Cluster::start(1);
    routed(&cluster, 1, "local").run("CREATE PUBLICATION capture FOR TABLE shard_0000.photos");
    cluster.server("a").connect().run("CREATE PUBLICATION everything FOR ALL TABLES");
    let (mut db, notices) = cluster.coordinator.connect_listening();
    db.run(&migrate("orders", "CREATE TABLE orders (n serial PRIMARY KEY)"));
    db.run(&move_until(0, "a", "preparing", false));
    assert!(notices.text().contains("publication capture on server \"local\" will not follow"));
    assert!(notices.text().contains("publication everything on server \"a\" will send"));
    db.run("CALL shardid.move_shard(0, 'a')");
}
