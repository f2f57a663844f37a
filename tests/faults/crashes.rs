//! Each test leaves the shard ahead of the clock, so that time cannot hide a lost tick.

use shardid_harness::{Builder, Edition, Server, in_both_editions};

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

in_both_editions!(committed_ids_survive_a_restart_with_the_clock_set_back);
fn committed_ids_survive_a_restart_with_the_clock_set_back(edition: Edition) {
    let mut server = start(Server::builder().edition(edition));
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

in_both_editions!(ids_minted_after_a_checkpoint_or_an_altered_sequence_survive);
fn ids_minted_after_a_checkpoint_or_an_altered_sequence_survive(edition: Edition) {
    let mut server = start_ahead(Server::builder().edition(edition));
    let sequence = edition.sequence(5);
    for disturbance in [
        "CHECKPOINT",
        &format!("ALTER SEQUENCE {sequence} START WITH 1"),
        &format!("SELECT nextval('{sequence}')"),
    ] {
        let mut db = server.connect();
        db.run(&insert(1));
        server.superuser().run(disturbance);
        db.run(&insert(100));
        server.crash_and_recover();
        assert_mints_above_the_table(&mut server.connect());
    }
}

in_both_editions!(ids_minted_in_a_copy_of_a_database_survive);
fn ids_minted_in_a_copy_of_a_database_survive(edition: Edition) {
    let mut server = start_ahead(Server::builder().edition(edition));
    server.connect_as("postgres", "template1").run("CREATE DATABASE copy TEMPLATE postgres");
    server.connect_as(edition.role(), "copy").run(&insert(100));
    server.crash_and_recover();
    assert_mints_above_the_table(&mut server.connect_as(edition.role(), "copy"));
}

in_both_editions!(a_shard_created_and_used_in_one_transaction_survives_with_minimal_wal);
fn a_shard_created_and_used_in_one_transaction_survives_with_minimal_wal(edition: Edition) {
    // Below the threshold a new file is logged whole at commit; above it, it is synced.
    for threshold in ["2MB", "0"] {
        let settings =
            format!("wal_level = minimal\nmax_wal_senders = 0\nwal_skip_threshold = {threshold}");
        let mut server = Server::builder().edition(edition).set(&settings).fake_clock().start();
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

in_both_editions!(a_commit_flushes_the_record_that_another_transaction_wrote);
fn a_commit_flushes_the_record_that_another_transaction_wrote(edition: Edition) {
    let mut server = start_ahead(idle_wal_writer().edition(edition));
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

in_both_editions!(a_prepared_transaction_keeps_its_ids_through_a_crash);
fn a_prepared_transaction_keeps_its_ids_through_a_crash(edition: Edition) {
    let mut server =
        start_ahead(idle_wal_writer().edition(edition).set("max_prepared_transactions = 1"));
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
