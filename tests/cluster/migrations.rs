use std::net::{TcpListener, TcpStream};

use shardid_harness::{Cluster, Server, TestDatabase};

use crate::{FINDINGS, PHOTOS, migrate};

const VERSIONS: &str = "SELECT string_agg(version::text, '' ORDER BY shard) FROM shardid.versions";

#[test]
fn a_lone_database_migrates_with_no_other_extension() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("SELECT shardid.create_shard(2)");
    db.run(&migrate(
        "photos",
        &format!("{PHOTOS}; INSERT INTO photos (user_id) VALUES (1) -- a seed"),
    ));
    db.run(&migrate("leak", "SET timezone = 'Asia/Tokyo'"));
    assert_eq!(
        db.text("SELECT current_setting('timezone'), current_setting('search_path')"),
        "UTC|\"$user\", public"
    );

    db.run("BEGIN; CALL shardid.create_shards(300); ROLLBACK");
    db.run("CALL shardid.create_shards(4)");
    assert_eq!(db.text("SELECT id_shard(id) FROM shard_0003.photos"), "3");
    assert_eq!(db.text(VERSIONS), "2222");

    db.run(&format!("BEGIN; {}; ROLLBACK", migrate("undone", "CREATE TABLE t ()")));
    db.run("CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN CALL shardid.migrate('inner', 'CREATE TABLE t ()'); END $$; SELECT f()");
    db.run(&migrate("inner", "CREATE TABLE t ()"));
    assert_eq!(db.text(VERSIONS), "3333");

    db.run("DROP SCHEMA shard_0001 CASCADE; SELECT shardid.create_shard(1); TABLE shard_0001.t");
    assert_eq!(
        db.text("SELECT count(*) FROM pg_extension WHERE extname IN ('dblink', 'postgres_fdw')"),
        "0"
    );

    db.fails(&migrate("bad", "CREATE TABEL t ()"), "42601").mentions("\"bad\"");
    db.fails(&migrate("bad", "BEGIN; SELECT 1; COMMIT"), "22023").mentions("BEGIN");
    db.fails(&migrate("bad", "CREATE INDEX CONCURRENTLY ON photos (id)"), "22023").mentions("name");
    db.fails(&migrate("bad", " -- nothing"), "22023");
    db.fails("CALL shardid.migrate('bad')", "42704");
    db.fails("CALL shardid.migrate(NULL, 'SELECT 1')", "22004");
    db.fails(&migrate("inner", "CREATE TABLE u ()"), "55000").mentions("another script");
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn more_shards_than_one_transaction_can_lock_are_done_in_batches() {
    let server =
        Server::builder().set("max_connections = 10").set("max_locks_per_transaction = 20").start();
    let mut db = server.connect();
    db.run("CALL shardid.create_shards(400)");
    db.run(&migrate("photos", PHOTOS));
    assert_eq!(db.text("SELECT count(*) FROM pg_tables WHERE tablename = 'photos'"), "400");
}

#[test]
fn a_failed_migration_is_corrected_or_resumed() {
    let mut cluster = Cluster::start(1);
    let mut db = cluster.connect();
    db.run("CALL shardid.create_shards(4, '{local,a}')");
    db.fails(&migrate("It's \"1\"", "CREATE TABLE photos (id bigit)"), "42704")
        .mentions("failed on shard 0")
        .mentions("bigit");
    db.run(&migrate("It's \"1\"", PHOTOS));
    db.fails(&migrate("typo", "ALTER TABLE fotos ADD x int"), "42P01");

    let mut a = cluster.server("a").connect();
    a.run("INSERT INTO shard_0003.photos (user_id) VALUES (3), (3)");
    let unique = migrate(
        "unique",
        "ALTER TABLE photos ADD width int;
         /* concurrently */ CREATE UNIQUE INDEX CONCURRENTLY one_each ON photos (user_id);
         ALTER TABLE photos ADD height int",
    );
    db.fails(&format!("SELECT; {unique}"), "25001");
    db.fails(&unique, "23505").mentions("shard 3").mentions("server \"a\"");
    assert_eq!(db.text(VERSIONS), "2221");
    assert_eq!(a.text("SELECT count(*) FROM pg_index WHERE NOT indisvalid"), "0");
    db.fails(&migrate("unique", "SELECT 1"), "55000").mentions("another script");
    db.fails(&migrate("next", "SELECT 1"), "55000").mentions("\"unique\" is unfinished");

    // The build waits for this writer without holding up another, and the coordinator dies meanwhile.
    a.run("DELETE FROM shard_0003.photos");
    a.run("BEGIN; INSERT INTO shard_0003.photos (user_id) VALUES (3)");
    let driver =
        std::thread::spawn(move || db.client.batch_execute("CALL shardid.migrate('unique')"));
    let mut other = cluster.server("a").connect();
    other.wait_until("SELECT count(*) = 1 FROM pg_stat_progress_create_index");
    other.run("INSERT INTO shard_0003.photos (user_id) VALUES (7)");
    cluster.coordinator.crash_and_recover();
    assert!(driver.join().unwrap().is_err());
    a.run("COMMIT");
    other.wait_until("SELECT count(*) = 0 FROM pg_stat_progress_create_index");

    let mut db = cluster.connect();
    db.run(&unique);
    assert_eq!(db.text(VERSIONS), "2222");
    a.fails("INSERT INTO shard_0003.photos (user_id, height) VALUES (7, 1)", "23505");
    db.run("DROP SCHEMA shard_0002 CASCADE; SELECT shardid.create_shard(2)");
    assert!(db.value::<bool>("SELECT to_regclass('shard_0002.one_each') IS NOT NULL"));
    assert_eq!(db.text(FINDINGS), "");
}

/// A port that leads to `port`, and never tells that side that a client has gone, as when a
/// machine loses power.
fn relay_that_hides_a_hangup(port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                to.set_nodelay(true).unwrap();
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    own_port
}

#[test]
fn a_part_that_a_dead_driver_left_running_is_not_repeated() {
    let mut cluster = Cluster::start(1);
    let mut db = cluster.connect();
    let relay = relay_that_hides_a_hangup(cluster.data[0].port);
    db.run(&format!("SELECT shardid.add_server('a', '127.0.0.1', {relay})"));
    db.run("CALL shardid.create_shards(1, '{a}')");
    db.run(&migrate("prices", "CREATE TABLE prices AS SELECT 1 AS price"));
    let (mut a, mut blocker) = (cluster.data[0].connect(), cluster.data[0].connect());
    blocker.run("BEGIN; LOCK shard_0000.prices");
    let cents = migrate(
        "cents",
        "UPDATE prices SET price = price * 100; CREATE INDEX CONCURRENTLY i ON prices (price)",
    );
    let dead = std::thread::spawn(move || db.client.batch_execute(&cents));
    a.wait_until("SELECT count(*) = 1 FROM pg_locks WHERE NOT granted");
    cluster.coordinator.crash_and_recover();
    assert!(dead.join().unwrap().is_err());

    let mut db = cluster.connect();
    let driver = std::thread::spawn(move || db.run("CALL shardid.migrate('cents')"));
    a.wait_until("SELECT count(*) = 2 FROM pg_locks WHERE NOT granted");
    blocker.run("COMMIT");
    driver.join().unwrap();
    assert_eq!(a.text("TABLE shard_0000.prices"), "100");
}

#[test]
fn a_script_that_ran_in_part_can_be_put_right() {
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    db.run("CALL shardid.create_shards(2, '{local,a}')");
    db.run(&migrate("photos", PHOTOS));
    let two = |column: &str, indexed: &str| {
        migrate(
            "two",
            &format!(
                "ALTER TABLE photos ADD {column} int; CREATE INDEX CONCURRENTLY i ON photos ({indexed})"
            ),
        )
    };
    db.fails(&two("width", "widht"), "42703");
    db.fails(&two("widht", "widht"), "55000").mentions("amend_migration");
    db.run(&two("width", "width"));

    cluster.data[0].connect().run("INSERT INTO shard_0001.photos (user_id) VALUES (1)");
    let check = "ALTER TABLE photos ADD CHECK (user_id <> 1)";
    db.fails(&migrate("check", &format!("VACUUM photos; {check}")), "23514");
    db.fails(&format!("SELECT shardid.amend_migration('check', '{check} NOT VALID')"), "55000");
    db.run(&format!("SELECT shardid.amend_migration('check', 'VACUUM photos; {check} NOT VALID')"));
    db.run("CALL shardid.migrate('check')");
    assert_eq!(db.text(VERSIONS), "33");
}
