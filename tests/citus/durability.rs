//! Citus commits a lone row on its worker first, so its ID must be safe by then.

use shardid_harness::{Citus, Server};

use crate::distributed_tables;

#[test]
fn an_id_outlives_a_crash_before_the_minters_commit() {
    let lazy = Server::builder().fake_clock().set("wal_writer_delay = 10s");
    let mut cluster = Citus::unjoined(&Citus::builder(lazy), 1);
    cluster.join();
    let mut db = cluster.connect();
    db.run("CREATE EXTENSION shardid; CHECKPOINT");
    cluster.coordinator.set_clock("2030-01-01 00:00:00");
    db.run("BEGIN");
    let id: i64 = db.value("SELECT next_id()");
    cluster.coordinator.crash();
    cluster.coordinator.resume();
    assert!(cluster.connect().value::<i64>("SELECT next_id()") > id);
}

#[test]
fn no_row_reaches_a_worker_before_its_id_reaches_the_standby() {
    let cluster = Citus::start(1);
    let mut db = cluster.connect();
    distributed_tables(&mut db);
    let mut standby = cluster.coordinator.standby("+0");
    db.run("ALTER SYSTEM SET synchronous_standby_names = 'walreceiver'");
    db.run("SELECT pg_reload_conf()");
    db.wait_until("SELECT sync_state = 'sync' FROM pg_stat_replication");
    db.run("INSERT INTO b (k) VALUES (1)");

    standby.stop();
    let mut db = cluster.connect();
    db.run("SET statement_timeout = '1s'");
    db.fails("INSERT INTO b (k) VALUES (2)", "57014");
    assert_eq!(cluster.workers[0].connect().text("SELECT k FROM b"), "1");
}
