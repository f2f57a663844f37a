//! Logical shards as distributed schemas.

use shardid_harness::{Citus, Connection, Server, manual};

use crate::{FINDINGS, migrate};

const PHOTOS: &str = "
    CREATE TYPE mood AS ENUM ('calm', 'wild');
    CREATE TABLE users (id bigint PRIMARY KEY DEFAULT next_id(), name text UNIQUE, mood mood);
    CREATE TABLE photos (id bigint PRIMARY KEY DEFAULT next_id(), user_id bigint NOT NULL REFERENCES users);
    CREATE VIEW counts AS SELECT user_id, count(*) FROM photos GROUP BY 1;
    INSERT INTO users (name) VALUES ('ada');
    INSERT INTO photos (user_id) SELECT id FROM users, generate_series(1, 5)";

/// For each table of the shards: in how many shards Citus has it, and in how many it does not.
const TABLES: &str = "
    SELECT relname, count(logicalrelid), count(*) - count(logicalrelid)
    FROM pg_class LEFT JOIN pg_dist_partition ON logicalrelid = oid
    WHERE relnamespace::regnamespace::text ~ '^shard_' AND relkind IN ('r', 'p') GROUP BY 1 ORDER BY 1";

fn with_photos() -> (Citus, Connection) {
    let cluster = Citus::start(2);
    let mut db = cluster.connect();
    db.run("CALL shardid.create_shards(4)");
    db.run(&migrate("photos", PHOTOS));
    (cluster, db)
}

#[test]
fn shards_go_to_citus_with_their_rows_and_mint_above_them() {
    let (cluster, mut db) = with_photos();
    let rows =
        "TABLE shard_0002.photos ORDER BY id; TABLE shard_0002.counts; TABLE shard_0003.users";
    let before = db.text(rows);
    db.run("CREATE TABLE shard_0002.child () INHERITS (shard_0002.users)");
    db.fails("CALL shardid.distribute_shards()", "XX000").mentions("shard 2").mentions("inherit");
    db.run("DROP TABLE shard_0002.child");
    db.fails("SELECT; CALL shardid.distribute_shards()", "25001");
    db.run("CALL shardid.distribute_shards()");
    db.run("CALL shardid.distribute_shards()");
    assert_eq!(db.text(rows), before);
    assert_eq!(db.text(TABLES), "photos|4|0\nusers|4|0");
    assert_eq!(db.text("SELECT pg_relation_size('shard_0002.photos')"), "0");

    db.run("SET search_path = shard_0002, public");
    let upsert = "INSERT INTO users (name) VALUES ('bo') ON CONFLICT (name) DO UPDATE SET mood = 'wild' RETURNING id";
    let id: i64 = db.value(upsert);
    assert_eq!(db.value::<i64>(upsert), id);
    assert_eq!(db.text(&format!("SELECT id_shard({id}), {id} > max(id) FROM photos")), "2|t");
    db.fails("INSERT INTO photos (user_id) VALUES (1)", "23503");
    db.run("CREATE TEMP TABLE source AS SELECT id FROM users; INSERT INTO photos (user_id) SELECT id FROM source");
    assert_eq!(db.text("SELECT DISTINCT id_shard(id) FROM photos"), "2");

    let stats = "SELECT shard, server FROM shardid.shard_stats WHERE bytes > 0";
    let located = "SELECT m.shard, l.server FROM shardid.shard_map m, shardid.locate(make_id(now(), m.shard, 0)) l ORDER BY 1";
    let sizes = "SELECT sum(citus_total_relation_size(oid)) FROM pg_class WHERE relnamespace = 'shard_0002'::regnamespace AND relkind = 'r'";
    assert_eq!(db.text("SELECT bytes FROM shardid.shard_stats WHERE shard = 2"), db.text(sizes));

    let locate = format!("SELECT schema_name, host, port, dbname FROM shardid.locate({id})");
    for worker in &cluster.workers {
        let port = worker.port;
        if !db.text(&locate).contains(&format!("|{port}|")) {
            db.run(&format!("SELECT citus_schema_move('shard_0002', '127.0.0.1', {port})"));
        }
        for node in cluster.nodes() {
            assert_eq!(
                node.connect().text(&locate),
                format!("shard_0002|127.0.0.1|{port}|postgres")
            );
        }
        assert_eq!(
            db.text(
                "SELECT DISTINCT nodeport FROM citus_shards WHERE table_name = 'users'::regclass"
            ),
            port.to_string()
        );
        assert_eq!(db.text(stats), db.text(located));
        db.run(&format!("INSERT INTO photos (user_id) VALUES ({id})"));
    }
    assert_eq!(db.text("SELECT count(*) FROM photos"), "9");
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn migrations_and_new_shards_follow_citus() {
    let cluster = Citus::start(2);
    let mut db = cluster.connect();
    db.run("SELECT shardid.create_shard(0), shardid.create_shard(1)");
    db.run(&migrate("photos", PHOTOS));
    db.run("CALL shardid.distribute_shards()");
    db.run(&migrate(
        "more",
        "CREATE TABLE likes (id bigint DEFAULT next_id(), photo_id bigint REFERENCES photos) PARTITION BY HASH (photo_id);
         DO $$ BEGIN FOR n IN 0..1 LOOP
             EXECUTE format('CREATE TABLE likes_%s PARTITION OF likes FOR VALUES WITH (MODULUS 2, REMAINDER %1$s)', n);
             EXECUTE format('CREATE TABLE log_%s (n integer)', n);
         END LOOP; END $$;
         CREATE TABLE names AS SELECT name FROM users;
         CREATE FUNCTION answer() RETURNS integer LANGUAGE sql RETURN 42;
         ALTER TABLE photos ADD score integer DEFAULT answer();
         ALTER TABLE names RENAME name TO old; ALTER TABLE names RENAME old TO name;
         UPDATE photos SET score = score + 1",
    ));
    db.fails(&migrate("index", "CREATE TABLE half (n integer); SELECT 1 / 0"), "22012")
        .mentions("shard 0");
    db.run(&migrate(
        "index",
        "ALTER TABLE names ADD n integer; CREATE INDEX CONCURRENTLY by_user ON photos (user_id)",
    ));
    db.run("SELECT shardid.create_shard(2)");
    db.run("CALL shardid.create_shards(4)");

    let tables = ["likes", "likes_0", "likes_1", "log_0", "log_1", "names", "photos", "users"];
    assert_eq!(db.text(TABLES), tables.map(|table| format!("{table}|4|0")).join("\n"));
    for shard in 0..4 {
        db.run(&format!("SET search_path = shard_000{shard}, public"));
        assert_eq!(db.text("SELECT name, sum(score) FROM names, photos GROUP BY 1"), "ada|215");
        let photo: i64 = db.value("SELECT min(id) FROM photos");
        assert_eq!(
            db.text(&format!(
                "INSERT INTO likes (photo_id) VALUES ({photo}) RETURNING id_shard(id)"
            )),
            shard.to_string()
        );
    }
    let indexes = "SELECT sum(result::integer) FROM run_command_on_workers($$SELECT count(*) FROM pg_class WHERE relname = 'by_user'$$)";
    assert_eq!(db.text(indexes), "8");
    assert_eq!(db.text("SELECT DISTINCT version FROM shardid.versions"), "3");
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn shared_objects_and_settings_reach_the_workers() {
    let (_cluster, mut db) = with_photos();
    db.run("CALL shardid.distribute_shards()");
    db.run(
        "CALL shardid.migrate_servers('countries', $$
             CREATE TYPE region AS ENUM ('north'); CREATE TABLE countries (code text PRIMARY KEY, region region);
             INSERT INTO countries VALUES ('fr', 'north'); SELECT create_reference_table('countries') $$)",
    );
    db.run("SET timezone = 'America/Denver'");
    db.run(&migrate(
        "country",
        "ALTER TABLE users ADD country text; ALTER TABLE users ADD FOREIGN KEY (country) REFERENCES countries;
         ALTER TABLE users ADD since timestamp; UPDATE users SET country = 'fr', since = '2030-01-01';
         ALTER TABLE users ALTER since TYPE timestamptz",
    ));
    db.run("RESET timezone");
    assert_eq!(
        db.text("SELECT region, since FROM shard_0003.users JOIN countries ON code = country"),
        "north|2030-01-01 07:00:00+00"
    );
    assert_eq!(db.text(FINDINGS), "");
    db.run("CREATE INDEX by_hand ON shard_0001.users (country)");
    assert!(db.text(FINDINGS).starts_with("shard 1|its definitions differ"));
}

#[test]
fn what_citus_does_instead_is_named() {
    let (_cluster, mut db) = with_photos();
    db.run("CALL shardid.create_router('photos', 'id', 'id')");
    db.fails("CALL shardid.distribute_shards()", "55000").mentions("drop_router");
    db.run("CALL shardid.drop_router('photos')");
    db.run("CALL shardid.distribute_shards()");
    for (call, instead) in [
        ("CALL shardid.move_shard(1, 'b')", "citus_schema_move('shard_0001'"),
        ("CALL shardid.rebalance()", "citus_rebalance_start"),
        ("SELECT shardid.rebalance_plan()", "get_rebalance_table_shards_plan"),
        ("CALL shardid.drain('b')", "citus_drain_node"),
        ("SELECT shardid.add_server('b', '127.0.0.1', 1)", "citus_add_node"),
        ("CALL shardid.create_router('photos', 'id', 'id')", "UNION ALL"),
    ] {
        db.fails(call, "55000").mentions(instead);
    }
    db.run("CREATE EXTENSION shardid_feed");
    db.fails("CALL feed.setup()", "0A000").mentions("Citus");
}

#[test]
fn a_feed_stays_on_the_coordinator_and_reads_right_if_it_is_moved_by_hand() {
    let cluster = Citus::start(1);
    let mut db = cluster.connect();
    db.fails("CALL shardid.distribute_shards()", "55000").mentions("create_shards");
    db.run("CALL shardid.create_shards(1)");
    db.run("CREATE EXTENSION shardid_feed");
    db.run("CALL feed.setup()");
    db.run("SELECT feed.follow(1, 2), feed.publish(2, 'old')");
    db.run("CALL feed.fan_out()");
    assert_eq!(db.text("SELECT body FROM feed.timeline(1)"), "old");
    db.fails("CALL shardid.distribute_shards()", "55000").mentions("shardid_feed");

    db.run("SELECT citus_schema_distribute('shard_0000'); UPDATE shard_0000.feed_posts SET body = 'new'");
    assert_eq!(db.text("SELECT body FROM feed.timeline(1)"), "new");
}

#[test]
fn the_manual_runs() {
    let cluster = Citus::unjoined(&Citus::builder(Server::builder()), 2);
    cluster.join();
    let mut db = cluster.connect();
    if db.value("SELECT current_setting('output_plugin_libraries', true) IS NOT NULL") {
        db.run("ALTER SYSTEM SET output_plugin_libraries = pgoutput, citus");
        db.run("SELECT pg_reload_conf()");
    }
    manual::run_page(&cluster.coordinator, "docs/citus.md");
    assert_eq!(cluster.connect().text(FINDINGS), "");
}

#[test]
fn subscribers_are_not_emptied() {
    let cluster = Citus::start(1);
    let mut db = cluster.connect();
    db.run("CALL shardid.create_shards(2)");
    db.run(&migrate("t", "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT next_id())"));
    db.run("CREATE PUBLICATION \"All\" FOR ALL TABLES");
    let remedy = "ALTER PUBLICATION \"All\" SET (publish = 'insert, update, delete')";
    db.fails("CALL shardid.distribute_shards()", "55000").mentions(remedy);
    db.run(remedy);
    db.run("CALL shardid.distribute_shards()");
}
