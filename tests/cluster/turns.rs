//! Administrators who call at once.

use std::thread::{self, JoinHandle};

use shardid_harness::{Cluster, Database, Notices, TestDatabase};

use crate::{FINDINGS, PHOTOS, migrate};

/// A call on a connection of its own, which a deadlock fails instead of hanging.
struct Call {
    pid: i32,
    notices: Notices,
    thread: JoinHandle<()>,
}

impl Call {
    fn start(database: &Database, sql: &str) -> Self {
        let ((mut db, notices), sql) = (database.connect_listening(), sql.to_owned());
        db.run("SET statement_timeout = '60s'");
        Self { pid: db.pid(), notices, thread: thread::spawn(move || db.run(&sql)) }
    }

    #[track_caller]
    fn waits_for(self, pid: i32) -> Self {
        self.notices.wait_for(&format!("process {pid}"));
        self
    }

    fn finish(self) {
        self.thread.join().unwrap();
    }
}

fn index(name: &str) -> String {
    migrate(name, &format!("CREATE INDEX CONCURRENTLY {name} ON photos (user_id)"))
}

#[test]
fn first_migrations_at_once_all_run() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("CALL shardid.create_shards(4)");
    db.run(&migrate("photos", PHOTOS));
    database.at_once(4, |number, db| {
        db.run("SET statement_timeout = '60s'");
        db.run(&index(["a", "b", "c", "c"][number]));
    });
    assert_eq!(db.text("SELECT count(*) FROM pg_indexes WHERE indexname IN ('a', 'b', 'c')"), "12");
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn migrations_and_moves_take_turns_and_name_what_they_wait_for() {
    let cluster = Cluster::start(1);
    let (here, mut db, mut writer) = (&cluster.coordinator, cluster.connect(), cluster.connect());
    db.run("CALL shardid.create_shards(3, '{local,a}')");
    db.run(&migrate("photos", PHOTOS));

    writer.run("BEGIN; INSERT INTO shard_0000.photos (user_id) VALUES (1)");
    let first = Call::start(here, &index("first")).waits_for(writer.pid());
    let second = Call::start(here, &index("second")).waits_for(first.pid);
    let moving = Call::start(here, "CALL shardid.move_shard(2, 'a')").waits_for(first.pid);
    // What needs no turn is not held up: a function, and a migration that has run.
    db.run("SET statement_timeout = '60s'; SELECT shardid.create_shard(0)");
    db.run(&migrate("photos", PHOTOS));
    db.run("SET lock_timeout = '50ms'");
    db.fails(&index("third"), "55P03").mentions(&format!("process {}", first.pid));
    db.run("RESET lock_timeout");
    writer.run("COMMIT");
    [first, second, moving].into_iter().for_each(Call::finish);

    writer.run("BEGIN; INSERT INTO shard_0000.photos (user_id) VALUES (1)");
    let moving = Call::start(here, "CALL shardid.move_shard(0, 'a')");
    db.wait_until("SELECT count(*) > 0 FROM shardid.move_journal WHERE shard = 0");
    let third = Call::start(here, &index("third")).waits_for(moving.pid);
    writer.run("COMMIT");
    [moving, third].into_iter().for_each(Call::finish);

    let mut reader = cluster.server("a").connect();
    reader.run("BEGIN; TABLE shard_0001.photos");
    let column = Call::start(here, &migrate("column", "ALTER TABLE photos ADD n int"));
    let column = column.waits_for(reader.pid());
    reader.run("COMMIT");
    column.finish();
    db.run("CALL shardid.migrate_servers('lookup', 'CREATE TABLE lookup ()')");
    reader.run("BEGIN; TABLE lookup");
    let shared =
        Call::start(here, "CALL shardid.migrate_servers('wider', 'ALTER TABLE lookup ADD n int')");
    let shared = shared.waits_for(reader.pid());
    reader.run("COMMIT");
    shared.finish();
    assert_eq!(db.text("SELECT DISTINCT server, version FROM shardid.versions"), "a|5");
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn a_caller_that_cannot_commit_waits_aloud_and_gives_way_to_a_deadlock() {
    let database = TestDatabase::create();
    let (mut db, mut writer) = (database.connect(), database.connect());
    db.run("CALL shardid.create_shards(1)");
    db.run(&migrate("photos", PHOTOS));
    let write = "BEGIN; INSERT INTO shard_0000.photos (user_id) VALUES (1)";
    let column = |name: &str| migrate(name, &format!("ALTER TABLE photos ADD {name} int"));

    writer.run(&format!("SET statement_timeout = '60s'; COMMIT; {write}"));
    let building = Call::start(&database, &index("first"));
    database.wait_until_blocked(1);
    writer.fails(&column("a"), "40P01").mentions("by itself");
    writer.run("ROLLBACK");
    building.finish();

    writer.run(write);
    let in_block = Call::start(&database, &format!("BEGIN; {}; COMMIT", column("b")));
    database.wait_until_blocked(1);
    let function = Call::start(&database, "SELECT shardid.create_shard(0)");
    let in_block = in_block.waits_for(writer.pid());
    let function = function.waits_for(in_block.pid);
    writer.run("COMMIT");
    [in_block, function].into_iter().for_each(Call::finish);
}
