use std::thread;

use shardid_harness::{Cluster, Connection, Server};

use crate::{FINDINGS, assert_no_trace_of_a_move, dump, migrate, move_until, routed};

const RICH: &str = r#"
    CREATE TYPE mood AS ENUM ('it''s fine', 'bad');
    CREATE TABLE "Album ""A""" ("Its Id" serial PRIMARY KEY, t mood DEFAULT 'bad', n int GENERATED ALWAYS AS IDENTITY,
                                twice int GENERATED ALWAYS AS (n * 2) STORED, at timestamptz DEFAULT now(), f float8 DEFAULT pi());
    CREATE TABLE tags (album int REFERENCES "Album ""A""" DEFERRABLE INITIALLY DEFERRED, tag text);
    ALTER TABLE tags REPLICA IDENTITY FULL, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY open ON tags USING (tag <> 'secret');
    CREATE TABLE events (id bigint PRIMARY KEY DEFAULT next_id()) PARTITION BY RANGE (id);
    CREATE TABLE events_all PARTITION OF events DEFAULT;
    CREATE FUNCTION tag() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
        AS $$ BEGIN INSERT INTO tags VALUES (NEW."Its Id", 'secret'); RETURN NEW; END $$;
    CREATE TRIGGER tag AFTER INSERT ON "Album ""A""" FOR EACH ROW EXECUTE FUNCTION tag();
    CREATE VIEW recent AS SELECT * FROM events;
    CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM events;
    CREATE SEQUENCE unused START 7;
    INSERT INTO "Album ""A""" DEFAULT VALUES; INSERT INTO events DEFAULT VALUES"#;

#[test]
fn a_shard_moves_whole_and_mints_above_its_past() {
    let builder = Cluster::builder(Server::builder());
    let behind = builder.clone().shifted_clock("-10").start();
    let cluster = Cluster { coordinator: builder.start(), data: vec![behind] };
    let (mut db, mut a) = (cluster.connect(), cluster.data[0].connect());
    a.run("ALTER DATABASE postgres SET timezone = 'Asia/Tokyo'; ALTER DATABASE postgres SET extra_float_digits = -3");
    cluster.add(0);
    db.run("CALL shardid.create_shards(2)");
    db.run(&migrate("rich", RICH));
    db.run(
        r#"CREATE ROLE "App's Owner"; CREATE ROLE reader;
           ALTER SCHEMA shard_0001 OWNER TO "App's Owner"; ALTER TABLE shard_0001.tags OWNER TO "App's Owner";
           ALTER TABLE shard_0001."Album ""A""" OWNER TO "App's Owner"; ALTER TYPE shard_0001.mood OWNER TO reader;
           GRANT USAGE ON SCHEMA shard_0001 TO reader; GRANT SELECT (tag) ON shard_0001.tags TO reader WITH GRANT OPTION;
           REVOKE EXECUTE ON FUNCTION shard_0001.tag FROM PUBLIC;
           ALTER DEFAULT PRIVILEGES IN SCHEMA shard_0001 GRANT SELECT ON TABLES TO reader;
           INSERT INTO shard_0001."Album ""A""" (t) VALUES ('it''s fine');
           INSERT INTO shard_0001.events SELECT next_ids(5000, 1); REFRESH MATERIALIZED VIEW shard_0001.totals"#,
    );
    db.fails("CALL shardid.move_shard(1, 'a')", "42704").mentions("does not exist");
    a.run(r#"CREATE ROLE "App's Owner"; CREATE ROLE reader"#);

    let before = dump(&cluster.coordinator, 1);
    db.run("CALL shardid.move_shard(1::smallint, ' A ')");
    assert_eq!(dump(&cluster.data[0], 1), before);
    assert_eq!(a.text("TABLE shard_0001.totals"), "5001");
    assert!(a.value::<bool>("SELECT clock_timestamp() < id_time(max(id)) AND next_id(1) > max(id) FROM shard_0001.events"));
    db.fails("SELECT next_id(1)", "55000").mentions("\"a\"");
    assert_no_trace_of_a_move(&cluster);
    assert!(db.text(FINDINGS).contains("behind the coordinator's"));

    assert_eq!(db.text("SELECT step, old_copy FROM shardid.moves"), "done|shard_0001_moved_1");
    db.fails("TABLE shard_0001.events", "42P01");
    db.fails("SET ROLE reader; SELECT tag FROM shard_0001_moved_1.tags", "42501");
    db.run("CALL shardid.move_shard(1, 'a')");
    db.run("CALL shardid.abort_move(1)");

    a.run(r#"INSERT INTO shard_0001."Album ""A""" DEFAULT VALUES"#);
    db.run("CALL shardid.move_shard(1, 'local')");
    assert_eq!(
        db.text(r#"INSERT INTO shard_0001."Album ""A""" DEFAULT VALUES RETURNING "Its Id", twice"#),
        "4|8"
    );
    db.fails("DELETE FROM shard_0001_moved_1.events", "40001").mentions("old copy");
    db.fails("DELETE FROM shard_0001_moved_1.events WHERE false", "40001");
    db.fails("TRUNCATE shard_0001_moved_1.events", "40001");
    db.run("CREATE VIEW keepsake AS TABLE shard_0001_moved_1.events");
    db.fails("CALL shardid.drop_old_copies()", "2BP01").mentions("keepsake");
    db.run("DROP VIEW keepsake");
    db.run("CALL shardid.drop_old_copies()");
    for db in [&mut db, &mut a] {
        assert_eq!(db.text("SELECT nspname FROM pg_namespace WHERE nspname ~ 'moved'"), "");
    }
    assert_eq!(db.text("SELECT count(*) FROM shard_0001.events"), "5001");
}

#[test]
fn the_checksum_tells_apart_values_that_are_equal_or_swapped() {
    let cluster = Cluster::start(1);
    let mut db = routed(&cluster, 1, "local");
    db.run(&migrate(
        "prices",
        "CREATE TABLE prices (id int PRIMARY KEY, amount numeric, a varchar(9), b varchar(9), at timestamptz);
         INSERT INTO prices VALUES (1, 1.0, 'x', NULL, now()), (2, 1.0, 'y', NULL, now())",
    ));
    let between_rows = "a = CASE id WHEN 1 THEN 'y' ELSE 'x' END";
    for change in ["amount = 1.00", "a = b, b = a", between_rows, "at = at + '1 microsecond'"] {
        db.run(&move_until(0, "a", "verifying", false));
        cluster.server("a").connect().run(&format!(
            "SET session_replication_role = replica; UPDATE shard_0000.prices SET {change}"
        ));
        db.fails("CALL shardid.move_shard(0, 'a')", "55000").mentions("shard_0000.prices differs");
        db.run("CALL shardid.abort_move(0)");
    }
}

#[test]
fn a_copy_that_differs_is_never_switched_to() {
    let cluster = Cluster::start(1);
    let mut db = routed(&cluster, 1, "local");
    let mut a = cluster.server("a").connect();
    const MOVE: &str = "CALL shardid.move_shard(0, 'a')";
    db.run("INSERT INTO shard_0000.photos (user_id) VALUES (0), (0)");
    db.run(&move_until(0, "a", "verifying", false));
    db.fails(&migrate("later", "SELECT 1"), "55000").mentions("unfinished");
    db.fails("CALL shardid.move_shard(0, 'local')", "55000").mentions("abort_move");
    a.fails("DELETE FROM shard_0000.photos", "40001");
    a.fails("SELECT next_id(0)", "55000");
    a.run(
        "SET session_replication_role = replica; UPDATE shard_0000.photos SET caption = 'Untitled'",
    );
    db.fails(MOVE, "55000").mentions("shard_0000.photos differs").mentions("2 rows");
    db.run("CALL shardid.abort_move(0)");

    db.run(&migrate("notes", "CREATE TABLE notes (id int PRIMARY KEY)"));
    db.run(&move_until(0, "a", "switching", false));
    db.run("DROP TABLE shard_0000.notes; CREATE TABLE shard_0000.notes (id int PRIMARY KEY); INSERT INTO shard_0000.notes VALUES (1)");
    db.fails(MOVE, "55000").mentions("shard_0000.notes was created");
    db.run("INSERT INTO sharded.photos VALUES (next_id_for(0), 0)");
    db.run("CALL shardid.abort_move(0)");
    db.run(&move_until(0, "a", "switching", false));
    db.run("GRANT SELECT ON shard_0000.notes TO PUBLIC");
    db.fails(MOVE, "55000").mentions("altered during the move");
    db.run("CALL shardid.abort_move(0)");
    db.run(MOVE);
    assert_eq!(a.text("TABLE shard_0000.notes"), "1");
}

#[test]
fn the_fence_waits_for_open_writers_and_stops_all_later_ones() {
    let cluster = Cluster::start(2);
    let mut db = routed(&cluster, 1, "a");
    let connect = || cluster.server("a").connect();
    let (mut open, mut old_snapshot, mut other) = (connect(), connect(), connect());
    other.run("INSERT INTO shard_0000.photos (user_id) VALUES (0)");
    db.run(&move_until(0, "b", "switching", false));

    old_snapshot.run(
        "BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE shardid.shard_map; TABLE shard_0000.photos",
    );
    open.run("BEGIN; UPDATE shard_0000.photos SET caption = 'late'");
    let driver = thread::spawn(move || db.run(&move_until(0, "b", "opening", false)));
    other.wait_until(
        "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND mode = 'ExclusiveLock'",
    );
    other.run("INSERT INTO shard_0000.photos (user_id) VALUES (0)");
    open.run("COMMIT");
    driver.join().unwrap();

    old_snapshot
        .fails("INSERT INTO shard_0000.photos VALUES (0, 0)", "40001")
        .mentions("handed over");
    for write in [
        "SELECT next_id(0)",
        "DELETE FROM shard_0000.photos",
        "DELETE FROM shard_0000.photos WHERE id = 1",
        "TRUNCATE shard_0000.photos",
        "SET session_replication_role = replica; UPDATE shard_0000.photos SET caption = ''",
    ] {
        other.fails(write, "40001");
    }
    let mut db = cluster.connect();
    db.fails("SELECT next_id_for(0)", "40001");
    db.fails("DELETE FROM sharded.photos", "40001");
    db.run("CALL shardid.move_shard(0, 'b')");
    assert_eq!(db.text("SELECT caption FROM sharded.photos ORDER BY id"), "late\nuntitled");
}

#[test]
fn a_lone_shard_moves_with_no_count_router_or_migration() {
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    db.run("SELECT shardid.create_shard(1341)");
    db.run("SET shardid.max_skew = '1h'");
    let ahead: i64 = db.value("SELECT next_id_after(id_floor(now() + '10 min'), 1341)");
    db.run("CALL shardid.move_shard(1341, 'a')");
    assert!(cluster.server("a").connect().value::<i64>("SELECT shard_1341.next_id()") > ahead);
}

#[test]
fn no_sequence_of_the_shard_repeats_a_value() {
    const TAKE: &str = "SELECT nextval('shard_0000.cached'), nextval('shard_0000.round'), nextval('shard_0000.down')";
    const MINT: &str = "SELECT shardid.next_id_in('shard_0000.ticks', 'twitter', 1)";
    let cluster = Cluster::start(2);
    let mut db = routed(&cluster, 1, "a");
    db.run(&migrate(
        "sequences",
        "CREATE SEQUENCE cached CACHE 20; CREATE SEQUENCE round MAXVALUE 9 CYCLE; CREATE SEQUENCE down INCREMENT -1;
         CREATE SEQUENCE ticks; CREATE TABLE orders (n serial PRIMARY KEY)",
    ));
    let [mut a, mut b] = ["a", "b"].map(|name| cluster.server(name).connect());
    assert_eq!(a.text(TAKE), "1|1|-1");
    a.run(MINT);
    db.run(&move_until(0, "b", "switching", true));
    let assert_stopped = |server: &mut Connection| {
        for name in ["cached", "round", "down"] {
            server.fails(&format!("SELECT nextval('shard_0000.{name}')"), "2200H");
        }
        assert!(server.client.batch_execute(MINT).is_err());
        server.fails("INSERT INTO shard_0000.orders DEFAULT VALUES", "40001");
    };
    assert_stopped(&mut a);
    assert_stopped(&mut b);
    db.run("CALL shardid.abort_move(0)");
    assert_eq!(a.text(TAKE), "21|2|-2");
    let minted: i64 = a.value(MINT);
    let tick = a.text("SELECT last_value FROM shard_0000.ticks");

    db.run(&move_until(0, "b", "cleaning", false));
    assert_stopped(&mut a);
    db.run("CALL shardid.move_shard(0, 'b')");
    assert_eq!(b.text(TAKE), "41|3|-3");
    assert_eq!(b.text("SELECT last_value FROM shard_0000.ticks"), tick);
    assert_eq!(
        b.text("SELECT sequencename FROM pg_sequences WHERE cycle AND schemaname ~ '_0'"),
        "round"
    );
    b.fails(&MINT.replace("twitter", "discord"), "55000").mentions("has been used with layout");
    assert!(b.value::<i64>(MINT) > minted);
}
