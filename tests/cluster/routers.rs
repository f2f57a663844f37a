use std::io::{Read, Write};

use shardid_harness::{Cluster, Connection, Server, output_of};

use crate::load::Load;
use crate::{FINDINGS, PHOTOS, migrate, routed};

pub fn scanned(db: &mut Connection, query: &str) -> Vec<String> {
    let plan = db.text(&format!("EXPLAIN (COSTS OFF) {query}"));
    plan.lines()
        .filter_map(|line| Some(line.split_once("Scan on ")?.1.split(' ').next()?.into()))
        .collect()
}

/// The warnings that the coordinator gives for some SQL.
pub fn warnings(cluster: &Cluster, db: &mut Connection, sql: &str) -> Vec<String> {
    let logged = cluster.coordinator.log().len();
    db.run(sql);
    let log = cluster.coordinator.log().split_off(logged);
    let warnings = log.lines().filter_map(|line| Some(line.split_once("WARNING:  ")?.1));
    warnings.filter(|it| !it.contains("unlike others")).map(Into::into).collect()
}

#[test]
fn a_query_on_the_routed_column_reaches_one_shard() {
    let cluster = Cluster::start(1);
    let mut db = routed(&cluster, 7, "local,a");
    for key in [
        "0",
        "5::smallint",
        "12",
        "-1",
        "(-3)::smallint",
        "31341::bigint",
        "9223372036854775807",
        "(-9223372036854775808)",
    ] {
        let id = db.text(&format!("INSERT INTO sharded.by_user (id, user_id) VALUES (next_id_for({key}), {key}) RETURNING id"));
        let shard: i32 = db.value(&format!("SELECT shardid.shard_for({key})"));
        for (router, filter) in
            [("photos", format!("id = {id}")), ("by_user", format!("user_id = {key}"))]
        {
            let query = format!("SELECT id, caption FROM sharded.{router} WHERE {filter}");
            assert_eq!(scanned(&mut db, &query), [format!("{router}_{shard:04}")]);
            assert_eq!(db.text(&query), format!("{id}|untitled"));
        }
    }
    assert_eq!(scanned(&mut db, "SELECT FROM sharded.photos WHERE id = 3072"), ["photos_0003"]);
    assert_eq!(scanned(&mut db, "SELECT FROM sharded.photos WHERE user_id = 1").len(), 7);
    assert_eq!(db.text("SELECT bool_and(amvalidate(oid)) FROM pg_opclass WHERE opcnamespace = 'shardid'::regnamespace"), "t");

    let ids = db.text("SELECT next_id_for(n) || E'\\t' || n FROM generate_series(100, 120) n");
    let mut copy = db.client.copy_in("COPY sharded.photos (id, user_id) FROM STDIN").unwrap();
    writeln!(copy, "{ids}").unwrap();
    assert_eq!(copy.finish().unwrap(), 21);
    db.run("UPDATE sharded.photos SET caption = 'x' WHERE user_id BETWEEN 100 AND 102; DELETE FROM sharded.by_user WHERE user_id = 101");
    let mut copied = String::new();
    let query =
        "COPY (SELECT user_id FROM sharded.photos WHERE caption = 'x' ORDER BY 1) TO STDOUT";
    db.client.copy_out(query).unwrap().read_to_string(&mut copied).unwrap();
    assert_eq!(copied, "100\n102\n");

    db.fails("INSERT INTO sharded.photos (user_id) VALUES (1)", "22004").mentions("next_id_for");
    for stray in [
        "INSERT INTO sharded.photos VALUES (next_id_for(1), 2)",
        "INSERT INTO sharded.by_user VALUES (next_id_for(1), 2)",
        "INSERT INTO sharded.photos VALUES (make_id(now(), 7, 0), 0)",
        "INSERT INTO shard_0002.photos (user_id) VALUES (-2)",
        "UPDATE sharded.photos SET id = id + 1024",
        "UPDATE sharded.by_user SET user_id = 101 WHERE user_id = 100",
    ] {
        db.fails(stray, "23514");
    }
}

#[test]
fn latest_merges_the_newest_of_every_shard() {
    let cluster = Cluster::start(1);
    let mut db = routed(&cluster, 130, "local,a");
    db.run("INSERT INTO sharded.photos SELECT make_id(shardid.epoch() + n * interval '1s', n * 37 % 130, 0), n * 37 % 130 FROM generate_series(1, 600) n");
    let all: Vec<i64> = db.column("SELECT id FROM sharded.photos ORDER BY id DESC");
    cluster.data[0].connect().run("ALTER SYSTEM SET log_statement = 'all'");
    cluster.data[0].connect().run("SELECT pg_reload_conf()");
    let mut latest = |arguments: &str| {
        db.column::<i64>(&format!("SELECT shardid.latest('sharded.photos', {arguments})"))
    };
    assert_eq!(latest("50"), all[..50]);
    assert_eq!(latest(&format!("7, {}", all[49])), all[50..57]);
    assert_eq!(latest("1000, NULL"), all);
    assert_eq!(latest("0"), []);
    assert!(cluster.data[0].log().contains("LIMIT 7::bigint"), "the limit reaches the shards");
    db.fails("SELECT shardid.latest('sharded.photos', -1)", "22003");
    db.fails("SELECT shardid.latest('sharded.by_user', 1)", "42809");
    db.fails("CREATE ROLE app; SET ROLE app; SELECT shardid.latest('pg_class', 1)", "42809");
}

#[test]
fn a_router_is_refused_before_it_changes_anything() {
    let server = Server::start();
    let mut db = server.connect();
    let create = |arguments: &str| format!("CALL shardid.create_router({arguments})");
    db.fails(&create("'photos', 'id', 'id'"), "55000").mentions("create_shards");
    db.run("CALL shardid.create_shards(3)");
    db.run(&migrate("photos", PHOTOS));
    db.run("INSERT INTO shard_0002.photos (user_id) VALUES (7)");
    db.fails(&create("'fotos', 'id', 'id'"), "42P01");
    db.fails(&create("'photos', 'di', 'id'"), "42703");
    db.fails(&create("'photos', 'id', 'hash'"), "22023");
    db.fails(&create("'photos', 'caption', 'id'"), "42804");
    db.fails(&create("'photos', 'id', 'id', repeat('n', 58)"), "22023");
    db.fails(&create("'photos', 'user_id', 'key'"), "23514")
        .mentions("shard_0002.photos")
        .mentions("7");
    db.fails(&format!("SELECT; {}", create("'photos', 'id', 'id'")), "25001");
    let guards = "SELECT count(*) FROM pg_constraint WHERE conname ~ '^route_'";
    assert_eq!(db.text(guards), "0");

    db.run(&create("' Photos ', '\"id\"', ' ID '"));
    db.run(&create("'photos', 'id', 'id'"));
    db.fails(&create("'photos', 'user_id', 'id'"), "42P07");
    db.run("ALTER TABLE shard_0001.photos DROP CONSTRAINT route_photos");
    db.run(&only_remedy(&server));
    db.run("DROP SCHEMA shard_0001 CASCADE; SELECT shardid.create_shard(1)");
    assert_eq!((db.text(guards), db.text(FINDINGS)), ("3".into(), "".into()));
    db.run("ALTER TABLE shard_0000.photos ADD by_hand int");
    db.run(&only_remedy(&server));
    db.run("CREATE VIEW report AS SELECT by_hand FROM sharded.photos");
    db.fails("CALL shardid.drop_router('photos')", "2BP01").mentions("view public.report");
    db.run("DROP VIEW report; CREATE TABLE shard_0002.child () INHERITS (shard_0002.photos)");
    db.run(&only_remedy(&server));
    db.fails("DELETE FROM sharded.photos", "55000");
    db.run("CALL shardid.drop_router('PHOTOS')");
    db.fails("CALL shardid.drop_router('photos')", "42704");
    assert_eq!(db.text(guards), "0");
    assert_eq!(db.text("SELECT user_id FROM shard_0002.photos"), "7");
}

/// A shard that was altered by hand is rightly reported too.
fn only_remedy(server: &Server) -> String {
    server
        .connect()
        .value("SELECT remedy FROM shardid.doctor() WHERE problem !~ 'definitions differ'")
}

#[test]
fn routers_follow_migrations() {
    let cluster = Cluster::start(2);
    let mut db = routed(&cluster, 4, "local,a,b");
    let load = Load::default().through_router(&cluster.coordinator, &[0, 1, 2, 3]);
    db.run(&migrate(
        "add",
        "CREATE TYPE mood AS ENUM ('good', 'bad');
         ALTER TABLE photos ADD mood mood DEFAULT 'good', ADD width int DEFAULT 1, ADD code text COLLATE \"C\", ADD junk int,
                            ADD area bigint GENERATED ALWAYS AS (user_id * 2) STORED",
    ));
    let insert = "INSERT INTO sharded.photos (id, user_id) VALUES (next_id_for(5), 5) RETURNING mood, width, area";
    assert_eq!(db.text(insert), "good|1|10");
    db.wait_until("SELECT count(*) > 20 FROM sharded.photos");
    assert!(load.audit(&mut db).failures.is_empty());

    db.run("UPDATE sharded.by_user SET mood = 'bad' WHERE user_id = 5 AND mood IN ('good', 'bad')");
    assert_eq!(db.text("SELECT DISTINCT mood FROM sharded.photos ORDER BY 1"), "bad\ngood");

    // While a migration is stuck, the routers work on the shards on both sides of it.
    let mut b = cluster.server("b").connect();
    b.run("CREATE VIEW blocker AS SELECT junk FROM shard_0002.photos");
    db.fails(&migrate("drop", "ALTER TABLE photos DROP junk"), "2BP01");
    assert_eq!(db.text("SELECT shard FROM shardid.versions WHERE migration = 'drop'"), "1");
    db.fails("CALL shardid.migrate('drop')", "2BP01");
    assert_eq!(db.text(insert), "good|1|10");
    b.run("DROP VIEW blocker");
    db.run("CALL shardid.migrate('drop')");

    db.run(&migrate(
        "rename",
        r#"ALTER TABLE photos RENAME user_id TO "Owner"; ALTER TABLE photos RENAME caption TO title;
           ALTER TABLE photos ALTER width TYPE bigint, ALTER width SET DEFAULT 2, ALTER code TYPE int USING 3;
           ALTER TABLE photos RENAME TO "It's ""Pictures""""#,
    ));
    let row = r#"INSERT INTO sharded.by_user VALUES (next_id_for(6), 6, 't') RETURNING "Owner", title, width, pg_typeof(width), pg_typeof(code)"#;
    assert_eq!(db.text(row), "6|t|2|bigint|integer");
    db.run("CALL shardid.move_shard(2, 'a')");
    assert_eq!(db.text(r#"SELECT title FROM sharded.by_user WHERE "Owner" = 6"#), "t");
    assert_eq!(db.text(FINDINGS), "");

    db.run(&migrate("gone", r#"DROP TABLE "It's ""Pictures""""#));
    assert_eq!(
        db.text("SELECT count(*), to_regclass('sharded.photos') FROM shardid.routers"),
        "0|"
    );
}

#[test]
fn the_coordinators_dump_restores_with_its_routers() {
    let mut cluster = Cluster::start(1);
    let mut db = routed(&cluster, 4, "local,a");
    db.run("INSERT INTO sharded.photos SELECT next_id_for(n), n FROM generate_series(1, 20) n");
    db.run("CALL shardid.move_shard(0, 'a')");
    let state =
        "SELECT * FROM shardid.shard_map ORDER BY 1; SELECT * FROM sharded.photos ORDER BY 1";
    let before = db.text(state);
    let restored = Cluster::builder(Server::builder()).start_bare();
    let file = restored.home().join("dump");
    output_of(cluster.coordinator.client("pg_dump").args(["-Fc", "-f"]).arg(&file));
    output_of(
        restored.client("pg_restore").args(["--exit-on-error", "-j2", "-d", "postgres"]).arg(&file),
    );
    cluster.coordinator = restored;

    let mut db = cluster.connect();
    db.run("CALL shardid.take_over()");
    assert_eq!(db.text(state), before);
    assert_eq!(scanned(&mut db, "SELECT FROM sharded.by_user WHERE user_id = 6"), ["by_user_0002"]);
    db.run("INSERT INTO sharded.photos SELECT next_id_for(n), n FROM generate_series(1, 4) n");
    db.run("CALL shardid.move_shard(1, 'local')");
    assert_eq!(db.text("SELECT count(*) FROM sharded.by_user"), "24");
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn a_router_keeps_to_its_table_and_its_guard() {
    let cluster = Cluster::start(0);
    let mut db = routed(&cluster, 2, "local");
    let insert = "INSERT INTO sharded.photos VALUES (next_id_for(1), 1)";
    db.run(insert);
    db.run(&migrate("archive", "CREATE TABLE archive (LIKE photos INCLUDING ALL)"));
    db.run(&migrate("width", "ALTER TABLE photos ADD width int"));
    assert_eq!(db.text("SELECT count(*) FROM sharded.photos"), "1");

    db.run(&migrate("anew", &format!("DROP TABLE photos; {PHOTOS}")));
    db.run(insert);
    db.fails("UPDATE sharded.photos SET id = id + 1024", "23514");

    let partitioned = format!(
        "DROP TABLE photos; {PHOTOS} PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF photos DEFAULT"
    );
    db.run(&migrate("partitioned", &partitioned));
    db.run("CALL shardid.create_router('photos', 'id', 'id', 'again')");
    db.run(insert);
    db.fails("DELETE FROM sharded.photos WHERE id_time(id) < now()", "55000");
    db.fails("UPDATE sharded.again SET caption = ''", "55000");
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn a_table_that_is_being_rewritten_never_looks_empty() {
    let cluster = Cluster::start(1);
    let mut db = routed(&cluster, 1, "a");
    db.run("INSERT INTO sharded.photos VALUES (next_id_for(0), 0)");
    // The script stops after its rewrite, until a reader has run into it.
    let mut holder = cluster.server("a").connect();
    holder.run("SELECT pg_advisory_lock(1)");
    let script =
        "ALTER TABLE photos ADD luck float8 DEFAULT random(); SELECT pg_advisory_xact_lock(1)";
    let driver = std::thread::spawn(move || db.run(&migrate("luck", script)));
    cluster.server("a").wait_until_blocked(1);

    let mut reader = cluster.connect();
    let reading = std::thread::spawn(move || {
        shardid_harness::wait_until("the migration ends", || {
            assert_eq!(reader.text("SELECT count(*) FROM sharded.photos"), "1");
            driver.is_finished()
        });
        driver.join().unwrap();
    });
    let waits = "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND locktype = 'relation'";
    shardid_harness::wait_until("the reader waits", || {
        reading.is_finished() || cluster.servers().any(|server| server.connect().value(waits))
    });
    drop(holder);
    reading.join().unwrap();
}
