//! A move says what it waits for, holds nobody up meanwhile, and gives up on a frozen server.

use std::thread::{self, JoinHandle};

use shardid_harness::{Cluster, Connection, Failure, Notices};

use crate::{FINDINGS, assert_no_trace_of_a_move, migrate, move_until, routed};

const MOVE: &str = "CALL shardid.move_shard(0, 'b')";

struct Driver {
    call: JoinHandle<Result<(), Failure>>,
    notices: Notices,
}

impl Driver {
    fn start(cluster: &Cluster, call: &'static str) -> Self {
        let (mut db, notices) = cluster.coordinator.connect_listening();
        Self { call: thread::spawn(move || Ok(db.client.batch_execute(call)?)), notices }
    }

    #[track_caller]
    fn assert_waits_for(&self, db: &mut Connection, pid: i32) {
        let words = format!("waiting for process {pid} ");
        self.notices.wait_for(&words);
        db.wait_until(&format!(
            "SELECT bool_or(progress ~ '{words}') FROM shardid.moves WHERE finished_at IS NULL"
        ));
    }

    fn outcome(self) -> Result<(), Failure> {
        self.call.join().unwrap()
    }
}

#[test]
fn a_writer_in_another_database_is_named_and_the_abort_works() {
    let cluster = Cluster::start(2);
    let mut db = routed(&cluster, 2, "a,b");
    let mut stranger = cluster.server("a").sibling("other", "").connect();
    let pid = stranger.pid();
    for step in ["preparing", "copying"] {
        db.run(&move_until(0, "b", step, false));
        stranger.run("BEGIN; SELECT txid_current()");
        let driver = Driver::start(&cluster, MOVE);
        driver.assert_waits_for(&mut db, pid);
        db.run("CALL shardid.abort_move(0)");
        driver.outcome().unwrap_err().mentions("aborted");
        assert_no_trace_of_a_move(&cluster);
        stranger.run("ROLLBACK");
    }
}

#[test]
fn an_idle_user_of_a_router_is_named_and_holds_up_no_other() {
    let cluster = Cluster::start(2);
    let mut db = routed(&cluster, 2, "a,b");
    let mut idle = cluster.connect();
    let pid = idle.pid();
    db.run(&move_until(0, "b", "switching", false));
    idle.run("BEGIN; SELECT FROM sharded.by_user WHERE user_id = 1");
    let driver = Driver::start(&cluster, MOVE);
    driver.assert_waits_for(&mut db, pid);
    db.wait_until(&format!(
        "SELECT xact_start < now() - interval '3 s' FROM pg_stat_activity WHERE pid = {pid}"
    ));
    let tries = || driver.notices.text().matches("waiting for").count();
    let before = tries();
    db.run("SET lock_timeout = 1");
    shardid_harness::wait_until("the move has tried again", || {
        db.run("SELECT FROM sharded.by_user");
        tries() > before + 2
    });
    idle.run("COMMIT");
    driver.outcome().unwrap();
}

#[test]
fn no_snapshot_that_is_older_than_the_copy_reads_it() {
    let cluster = Cluster::start(2);
    let mut db = routed(&cluster, 2, "a,b");
    db.run(&migrate("tickets", "CREATE SEQUENCE tickets"));
    let mut direct = cluster.server("b").connect();
    let pid = direct.pid();
    direct.run("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE shard_0001.photos");
    db.run(&move_until(0, "b", "switching", false));
    let mut monitor = cluster.server("b").connect();
    monitor.run("BEGIN; SELECT count(last_value) FROM pg_sequences");

    // Nothing but the snapshot on the target is left of this read.
    let mut routed = cluster.connect();
    routed.run("BEGIN; SAVEPOINT p; SELECT FROM sharded.by_user WHERE user_id = 1; ROLLBACK TO p");
    db.run("INSERT INTO sharded.photos VALUES (next_id_for(0), 0)");
    let driver = thread::spawn(move || db.run(&move_until(0, "b", "done", false)));
    let mut db = cluster.connect();
    db.wait_until(&format!(
        "SELECT progress ~ 'process {pid} .* older than the copy' FROM shardid.moves"
    ));
    direct.run("COMMIT");
    db.wait_until("SELECT progress ~ 'sequences' AND step = 'switching' FROM shardid.moves");
    monitor.run("COMMIT");
    db.wait_until(
        "SELECT progress ~ 'snapshot that a router has taken' OR step = 'done' FROM shardid.moves",
    );
    assert_eq!(routed.text("SELECT count(*) FROM sharded.by_user WHERE user_id = 0"), "1");
    routed.run("COMMIT");
    driver.join().unwrap();
}

#[test]
fn a_target_that_freezes_in_the_switch_is_given_up() {
    let cluster = Cluster::start(2);
    let mut db = routed(&cluster, 2, "a");
    db.run("ALTER SERVER b OPTIONS (SET connect_timeout '2')");
    db.run(&move_until(0, "b", "switching", false));
    let (mut writer, mut a) = (cluster.server("a").connect(), cluster.server("a").connect());
    writer.run("BEGIN; INSERT INTO shard_0000.photos (user_id) VALUES (0)");
    let mut driver = cluster.connect();
    driver.run("SET lock_timeout = '2s'");
    let driver =
        thread::spawn(move || driver.fails(&move_until(0, "b", "opening", false), "08006"));
    a.wait_until("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND mode = 'ExclusiveLock'");
    let frozen = cluster.server("b").freeze();
    writer.run("COMMIT");

    db.run("INSERT INTO sharded.photos VALUES (next_id_for(1), 1)");
    driver.join().unwrap().mentions("server \"b\": no answer");
    db.run("INSERT INTO sharded.photos VALUES (next_id_for(0), 0)");
    assert!(db.text(FINDINGS).contains("server b|it is unreachable"));
    db.fails("CALL shardid.abort_move(0)", "08001").mentions("back in service");
    assert_eq!(a.text("SELECT count(*) FROM pg_replication_slots"), "0");
    drop(frozen);
    db.run("CALL shardid.abort_move(0)");
    assert_eq!(db.text("SELECT count(*) FROM sharded.photos"), "3");
    assert_no_trace_of_a_move(&cluster);
}

#[test]
fn a_long_wait_on_another_server_goes_on_and_names_its_blocker() {
    let cluster = Cluster::start(1);
    routed(&cluster, 1, "a");
    let mut blocker = cluster.server("a").connect();
    let pid = blocker.pid();
    blocker.run("BEGIN; ALTER SEQUENCE shard_0000.id_seq CACHE 1");
    let driver = Driver::start(&cluster, "SELECT next_id_for(0)");
    driver.notices.wait_for(&format!("waiting for process {pid} (role postgres, database postgres, idle in transaction) on server \"a\""));
    blocker.run("ROLLBACK");
    driver.outcome().unwrap();
}
