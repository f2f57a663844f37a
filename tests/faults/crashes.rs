//! Each test leaves the shard ahead of the clock, so that time cannot hide a lost tick.

use shardid_harness::{Builder, Server};

use crate::{assert_mints_above_the_table, insert, start};

/// Flushes only what a commit asks it to.
fn idle_wal_writer() -> Builder {
    Server::builder().set("wal_writer_delay = 10s\nbgwriter_delay = 10s\nautovacuum = off")
}

fn start_ahead(builder: Builder) -> Server {
    let server = start(builder);
    server.set_clock("+3600");
    server.connect().run(&insert(1));
    server.set_clock("+0");
    server
}

#[test]
fn committed_ids_survive_a_restart_with_the_clock_set_back() {
    let mut server = start(Server::builder());
    for (stop, clock) in [
        (Server::crash as fn(&mut Server), "-3600"),
        (Server::stop, "-7200"),
        (Server::crash, "-9000"),
    ] {
        server.connect().run(&insert(5000));
        stop(&mut server);
        server.set_clock(clock);
        server.resume();
        assert_mints_above_the_table(&mut server.connect());
    }
}

#[test]
fn ids_minted_after_a_checkpoint_or_an_altered_sequence_survive() {
    let mut server = start_ahead(Server::builder());
    for disturbance in [
        "CHECKPOINT",
        "ALTER SEQUENCE shard_0005.id_seq START WITH 1",
        "SELECT nextval('shard_0005.id_seq')",
    ] {
        let mut db = server.connect();
        for sql in [&insert(1), disturbance, &insert(100)] {
            db.run(sql);
        }
        server.crash_and_recover();
        assert_mints_above_the_table(&mut server.connect());
    }
}

#[test]
fn ids_minted_in_a_copy_of_a_database_survive() {
    let mut server = start_ahead(Server::builder());
    server.connect_as("postgres", "template1").run("CREATE DATABASE copy TEMPLATE postgres");
    server.connect_as("postgres", "copy").run(&insert(100));
    server.crash_and_recover();
    assert_mints_above_the_table(&mut server.connect_as("postgres", "copy"));
}

#[test]
fn a_shard_created_and_used_in_one_transaction_survives_with_minimal_wal() {
    // Below the threshold a new file is logged whole at commit; above it, it is synced.
    for threshold in ["2MB", "0"] {
        let settings =
            format!("wal_level = minimal\nmax_wal_senders = 0\nwal_skip_threshold = {threshold}");
        let mut server = Server::builder().set(&settings).fake_clock().start();
        let mut db = server.connect();
        server.set_clock("+3600");
        db.run("BEGIN; SELECT shardid.create_shard(5); CREATE TABLE shard_0005.t (id bigint DEFAULT next_id(5), n integer)");
        db.run(&insert(1));
        server.set_clock("+0");
        for sql in [&insert(100), "COMMIT", &insert(100)] {
            db.run(sql);
        }
        server.crash_and_recover();
        assert_mints_above_the_table(&mut server.connect());
    }
}

#[test]
fn a_commit_flushes_the_record_that_another_transaction_wrote() {
    let mut server = start_ahead(idle_wal_writer());
    for mint in ["SELECT next_id(5)", "INSERT INTO scratch VALUES (next_id(5)) RETURNING id"] {
        let (mut open, mut committer) = (server.connect(), server.connect());
        committer.run("CREATE TEMPORARY TABLE scratch (id bigint); SELECT next_id(5)");
        // Past everything that has been flushed.
        open.run("BEGIN; SELECT count(*) FROM next_ids(60000, 5)");
        let committed: i64 = committer.value(mint);
        server.crash_and_recover();
        assert!(server.connect().value::<i64>("SELECT next_id(5)") > committed, "{mint}");
    }
}

#[test]
fn a_prepared_transaction_keeps_its_ids_through_a_crash() {
    let mut server = start_ahead(idle_wal_writer().set("max_prepared_transactions = 1"));
    server.connect().run(&format!("BEGIN; {}; PREPARE TRANSACTION 'p'", insert(60_000)));
    server.crash_and_recover();
    let mut db = server.connect();
    let meanwhile: i64 = db.value("SELECT next_id(5)");
    db.run("COMMIT PREPARED 'p'");
    assert!(meanwhile > db.value("SELECT max(id) FROM shard_0005.t"));
}

#[test]
fn refusing_an_unlogged_sequence_keeps_the_server_recoverable() {
    let mut server = start_ahead(Server::builder());
    let mut db = server.connect();
    if db.value("SELECT current_setting('server_version_num')::integer >= 150000") {
        db.run(&insert(1));
        db.run("ALTER SEQUENCE shard_0005.id_seq SET UNLOGGED");
        db.fails(&insert(1), "55000").mentions("SET LOGGED");
    }
    server.crash_and_recover();
    server.connect().run("SELECT next_id(0)");
}
