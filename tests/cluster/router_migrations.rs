//! Routers while a migration has reached only some shards.

use std::thread;

use shardid_harness::{Cluster, wait_until};

use crate::{FINDINGS, migrate, routed};

/// Ends a script, which then fails on a server that has a table `blocker`.
const UNLESS_BLOCKED: &str =
    "DO $$ BEGIN IF to_regclass('public.blocker') IS NOT NULL THEN RAISE 'blocked'; END IF; END $$";

/// Runs a script in shard 0, on server `a`, and lets it fail in shard 1. Then runs `meanwhile`, and finishes.
fn halfway(cluster: &Cluster, name: &str, script: &str, meanwhile: impl FnOnce()) {
    let (mut db, mut b) = (cluster.connect(), cluster.server("b").connect());
    b.run("CREATE TABLE blocker ()");
    db.fails(&migrate(name, &format!("{script}; {UNLESS_BLOCKED}")), "P0001");
    assert_eq!(
        db.text(&format!("SELECT shard FROM shardid.versions WHERE migration = '{name}'")),
        "0"
    );
    meanwhile();
    b.run("DROP TABLE blocker");
    db.run(&format!("CALL shardid.migrate('{name}')"));
}

const REPLACE: &str = "
    CREATE TABLE copy (id bigint PRIMARY KEY DEFAULT next_id(), user_id bigint NOT NULL, caption text);
    INSERT INTO copy SELECT id, user_id, caption FROM photos; DROP TABLE photos; ALTER TABLE copy RENAME TO photos";

#[test]
fn routers_work_on_both_sides_of_a_migration_that_is_stuck() {
    let cluster = Cluster::start(2);
    let mut db = routed(&cluster, 2, "a,b");
    db.run(&migrate("junk", "ALTER TABLE photos ADD old int DEFAULT 1, ADD junk int DEFAULT 2"));
    let works = || {
        let mut db = cluster.connect();
        db.run("BEGIN; INSERT INTO sharded.by_user (user_id, caption) VALUES (10, 'a'), (11, 'a')");
        db.run("UPDATE sharded.photos SET caption = 'b' WHERE caption = 'a' AND random() < 1");
        assert_eq!(
            db.text("SELECT user_id FROM sharded.photos WHERE caption = 'b' ORDER BY 1"),
            "10\n11"
        );
        db.fails("UPDATE sharded.by_user SET user_id = 11 WHERE user_id = 10", "23514");
    };

    halfway(&cluster, "swap", "ALTER TABLE photos DROP junk, ADD other int DEFAULT 3", || {
        works();
        db.run("INSERT INTO sharded.by_user (user_id) VALUES (0), (1)");
    });
    halfway(&cluster, "rename", "ALTER TABLE photos RENAME old TO new", || {
        works();
        assert_eq!(db.text("SELECT old, other FROM sharded.photos"), "1|3\n1|3");
    });
    assert_eq!(db.text("SELECT new FROM sharded.photos"), "1\n1");
    let away = "ALTER TABLE photos RENAME user_id TO owner; ALTER TABLE photos RENAME TO pictures";
    halfway(&cluster, "away", away, works);
    db.run(&migrate(
        "back",
        "ALTER TABLE pictures RENAME owner TO user_id; ALTER TABLE pictures RENAME TO photos",
    ));
    halfway(&cluster, "replace", REPLACE, works);

    // Each row is the first of its partition, so both have the same ctid.
    db.run("INSERT INTO sharded.by_user (user_id) VALUES (2)");
    let partition = "
        ALTER TABLE photos RENAME TO whole;
        CREATE TABLE photos (LIKE whole INCLUDING DEFAULTS) PARTITION BY LIST (user_id);
        CREATE TABLE zero PARTITION OF photos FOR VALUES IN (0); CREATE TABLE rest PARTITION OF photos DEFAULT;
        INSERT INTO photos TABLE whole; DROP TABLE whole";
    halfway(&cluster, "partition", partition, || {
        db.fails("DELETE FROM sharded.by_user WHERE user_id = 2 AND random() < 1", "55000");
    });
    assert_eq!(db.text("SELECT count(*) FROM sharded.photos"), "3");

    // Only the script's last part partitions the table, so nothing foretells it.
    db.run(&migrate("whole", REPLACE));
    works();
    let late = format!("ALTER TABLE photos DROP caption; VACUUM photos; {partition}");
    cluster.server("b").connect().run("CREATE TABLE shard_0001.zero ()");
    db.fails(&migrate("late", &late), "42P07");
    db.fails("DELETE FROM sharded.by_user WHERE user_id = 2 AND random() < 1", "55000");
    cluster.server("b").connect().run("DROP TABLE shard_0001.zero");
    db.run("CALL shardid.migrate('late')");
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn a_snapshot_from_a_savepoint_misses_no_replaced_table() {
    let cluster = Cluster::start(1);
    let mut db = routed(&cluster, 1, "a");
    db.run("INSERT INTO sharded.by_user (user_id) VALUES (0)");
    let scripts = [
        REPLACE,
        "ALTER TABLE photos ALTER caption TYPE varchar(99)",
        "ALTER TABLE photos ADD c text; UPDATE photos SET c = caption;
         ALTER TABLE photos DROP caption; ALTER TABLE photos RENAME c TO caption",
    ];
    let first_statements = [
        "SELECT FROM sharded.photos",
        "INSERT INTO sharded.photos VALUES (make_id(now(), 0, 0), 0)",
        "ANALYZE sharded.photos",
    ];
    for (index, (script, first)) in scripts.iter().zip(first_statements).enumerate() {
        let mut client = cluster.connect();
        client.run("BEGIN; SAVEPOINT p");
        client.run(first);
        client.run("ROLLBACK TO p");
        let mut driver = cluster.connect();
        let waits = format!(
            "SELECT EXISTS (SELECT FROM pg_locks WHERE pid = {} AND NOT granted)",
            driver.pid()
        );
        let call = migrate(&index.to_string(), script);
        let driving = thread::spawn(move || driver.run(&call));
        wait_until("the migration waits or ends", || driving.is_finished() || db.value(&waits));
        assert_eq!(client.text("SELECT caption FROM sharded.photos"), "untitled", "{script}");
        client.run("COMMIT");
        driving.join().unwrap();
    }
}
