//! A connection's caches follow the catalog: the right ID, or a clear error.

use std::thread;

use shardid_harness::{Edition, Server, TestDatabase, in_both_editions};

use crate::{database_with_shard_5, push_ahead, with_shard_5};

#[test]
fn the_usual_setval_repair_fails_and_harms_nothing() {
    let database = database_with_shard_5();
    let mut db = database.connect();
    let before: i64 = db.value("SELECT next_id(5)");
    db.fails(&format!("SELECT setval('shard_0005.id_seq', {before})"), "22003");
    db.run("SELECT nextval('shard_0005.id_seq')");
    assert!(db.value::<bool>(&format!(
        "SELECT id > {before} AND id_time(id) <= clock_timestamp() FROM next_id(5) AS id"
    )));
}

#[test]
fn an_unfit_sequence_is_refused_until_its_hint_is_followed() {
    let mut server = Server::start();
    server.connect().run("SELECT shardid.create_shard(5)");
    let (mut minter, mut owner) = (server.connect(), server.connect());
    owner.run("CREATE TABLE shard_0005.t (id bigint)");
    let mut changes = vec![
        "CYCLE",
        "INCREMENT BY 2",
        "INCREMENT BY -1",
        "OWNED BY shard_0005.t.id",
        "MAXVALUE 1000000000000000",
    ];
    if owner.value("SELECT current_setting('server_version_num')::integer >= 150000") {
        changes.push("SET UNLOGGED");
    }
    let mut last: i64 = minter.value("SELECT next_id(5)");
    for change in changes {
        owner.run(&format!("ALTER SEQUENCE shard_0005.id_seq {change}"));
        let refusal = minter.fails("SELECT next_id(5)", "55000").mentions("shard_0005.id_seq");
        owner.run(refusal.text.split_once("Run: ").unwrap().1);
        let id = minter.value("SELECT next_id(5)");
        assert!(id > last, "{change}");
        last = id;
    }
    server.crash_and_recover();
    assert!(server.connect().value::<i64>("SELECT next_id(5)") > last);
}

/// Runs `change` and a mint in a subtransaction, rolls it back, runs `then`, and mints again.
fn mint_across_a_rollback(shard: i32, change: &str, then: &str) -> String {
    format!(
        "DO $$ DECLARE kept bigint; BEGIN
             BEGIN
                 {change};
                 kept := next_id({shard});
                 RAISE division_by_zero;
             EXCEPTION WHEN division_by_zero THEN END;
             {then};
             ASSERT next_id({shard}) > kept;
         END $$"
    )
}

#[test]
fn minting_is_refused_while_a_rewrite_is_uncommitted() {
    let database = database_with_shard_5();
    let mut db = database.connect();
    db.run(&push_ahead("shard_0005.id_seq"));
    db.run("SELECT next_id(5)");
    db.fails(
        &mint_across_a_rollback(5, "ALTER SEQUENCE shard_0005.id_seq CACHE 1", "NULL"),
        "55000",
    )
    .mentions("Commit first");
    db.run("SELECT next_id(5)");
}

#[test]
fn an_id_kept_from_a_rolled_back_shard_is_not_repeated() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    let create = "PERFORM shardid.create_shard(7)";
    let create_ahead =
        format!("{create}; {}", push_ahead("shard_0007.id_seq").replace("SELECT", "PERFORM"));
    db.run(&mint_across_a_rollback(7, &create_ahead, create));

    // Shard 0 falls back to its built-in generator, for other connections too.
    db.run(&push_ahead("shardid.id_seq"));
    db.run("BEGIN; SAVEPOINT s; SELECT shardid.create_shard(0)");
    let kept: i64 = db.value("SELECT next_id()");
    db.run("ROLLBACK TO s; COMMIT");
    assert!(database.connect().value::<i64>("SELECT next_id()") > kept);
}

#[test]
fn a_shard_that_is_rolled_back_renamed_or_dropped_stops_minting() {
    let database = database_with_shard_5();
    let (mut minter, mut owner) = (database.connect(), database.connect());
    minter.run("BEGIN; SELECT shardid.create_shard(6); SELECT next_id(6); ROLLBACK");
    minter.fails("SELECT next_id(6)", "42704").mentions("create_shard(6)");

    let recreate = "SELECT shardid.create_shard(5)";
    let mut last: i64 = minter.value("SELECT next_id(5)");
    for (harm, sqlstate, repair) in [
        (
            "ALTER SCHEMA shard_0005 RENAME TO away",
            "55000",
            "ALTER SCHEMA away RENAME TO shard_0005",
        ),
        (
            "ALTER SEQUENCE shard_0005.id_seq RENAME TO away",
            "55000",
            "ALTER SEQUENCE shard_0005.away RENAME TO id_seq",
        ),
        (
            "UPDATE shardid.shard_map SET server = 'east'",
            "55000",
            "UPDATE shardid.shard_map SET server = 'local'",
        ),
        (
            "UPDATE shardid.shard_map SET state = 'fenced'",
            "55000",
            "UPDATE shardid.shard_map SET state = 'active'",
        ),
        (
            "UPDATE shardid.shard_map SET state = 'handover'",
            "40001",
            "UPDATE shardid.shard_map SET state = 'active'",
        ),
        ("TRUNCATE shardid.shard_map", "42704", recreate),
        (
            "SELECT next_id_after(id_floor(now() + '1.9 s'), 5); DROP SCHEMA shard_0005 CASCADE",
            "55000",
            recreate,
        ),
    ] {
        owner.run(harm);
        last =
            last.max(owner.client.query_one("SELECT last_id()", &[]).map_or(0, |row| row.get(0)));
        minter.fails("SELECT next_id(5)", sqlstate).mentions("shard 5");
        owner.run(repair);
        let id = minter.value("SELECT shard_0005.next_id()");
        assert!(id > last, "{harm}");
        last = id;
    }
    owner.run("DROP SEQUENCE shard_0005.id_seq; CREATE TABLE shard_0005.id_seq ()");
    minter.fails("SELECT next_id(5)", "55000").mentions("not a sequence");
}

#[test]
fn a_transaction_can_drop_the_shard_that_it_minted_from() {
    let database = database_with_shard_5();
    let mut db = database.connect();
    db.run("BEGIN; SELECT next_id(5); SAVEPOINT s; DROP SCHEMA shard_0005 CASCADE");
    db.fails("SELECT next_id(5)", "55000");
    db.run("ROLLBACK TO s; SELECT next_id(5); DROP SCHEMA shard_0005 CASCADE; COMMIT");
    db.run("SELECT next_id(); DROP EXTENSION shardid; CREATE EXTENSION shardid; SELECT shardid.set_epoch('2020-01-01')");
    assert!(
        db.value::<bool>("SELECT id_time(next_id(), '2020-01-01') > now() - interval '1 minute'")
    );
}

in_both_editions!(an_old_snapshot_does_not_revive_a_shard_that_has_left);
fn an_old_snapshot_does_not_revive_a_shard_that_has_left(edition: Edition) {
    let database = with_shard_5(edition);
    let mut minter = database.connect();
    minter.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    database.connect().run("UPDATE shardid.shard_map SET server = 'east'");
    match edition {
        Edition::Extension => minter.fails("SELECT next_id(5)", "55000").mentions("\"east\""),
        // It cannot see where the shard went until it retries.
        Edition::Plain => minter.fails("SELECT next_id(5)", "40001").mentions("shard 5"),
    };
}

in_both_editions!(the_lock_on_a_sequence_outlives_a_subtransaction);
fn the_lock_on_a_sequence_outlives_a_subtransaction(edition: Edition) {
    let database = with_shard_5(edition);
    let mut minter = database.connect();
    minter.run("BEGIN; SAVEPOINT s; SELECT next_id(5); ROLLBACK TO s");
    database.connect().fails(
        &format!("BEGIN; SET lock_timeout = 50; ALTER SEQUENCE {} CACHE 1", edition.sequence(5)),
        "55P03",
    );
}

in_both_editions!(a_minter_that_waited_for_the_sequence_sees_that_the_shard_has_left);
fn a_minter_that_waited_for_the_sequence_sees_that_the_shard_has_left(edition: Edition) {
    let database = with_shard_5(edition);
    let (mut warm, mut owner) = (database.connect(), database.connect());
    warm.run("SELECT next_id(5)");
    owner.run(&format!("BEGIN; ALTER SEQUENCE {} CACHE 1", edition.sequence(5)));
    owner.run("UPDATE shardid.shard_map SET server = 'east'");
    thread::scope(|scope| {
        for mut minter in [warm, database.connect()] {
            scope.spawn(move || minter.fails("SELECT next_id(5)", "55000").mentions("\"east\""));
        }
        database.wait_until_blocked(2);
        owner.run("COMMIT");
    });
}

in_both_editions!(a_minter_that_waited_for_a_new_epoch_uses_it);
fn a_minter_that_waited_for_a_new_epoch_uses_it(edition: Edition) {
    let database = TestDatabase::with(edition);
    let (mut minter, mut owner) = (database.connect(), database.connect());
    // A failed mint leaves the old epoch in the minter's cache.
    owner.run("SELECT shardid.set_epoch('2020-01-01')");
    minter.fails("SELECT next_id_after(9000000000000000000)", "22008");
    owner.run("BEGIN; SELECT shardid.set_epoch('2025-01-01')");
    thread::scope(|scope| {
        scope.spawn(|| {
            assert!(
                minter
                    .value::<bool>("SELECT id_time(next_id(), '2025-01-01') <= clock_timestamp()")
            )
        });
        database.wait_until_blocked(1);
        owner.run("COMMIT");
    });
    owner.fails("SELECT shardid.set_epoch('2020-01-01')", "55000");
}

in_both_editions!(a_rolled_back_epoch_takes_its_ticks_with_it);
fn a_rolled_back_epoch_takes_its_ticks_with_it(edition: Edition) {
    let mut server = Server::builder().edition(edition).start();
    server.connect().run("SELECT shardid.create_shard(5)");
    let mut db = server.connect();
    let migration = "BEGIN; SELECT shardid.set_epoch('2011-08-24'); SELECT next_id(), next_id(5)";
    db.run(&format!("{migration}; ROLLBACK"));
    assert_eq!(db.text("SELECT count(last_id) FROM shardid.status"), "0");

    db.run(&format!(
        "{migration}; {}; SELECT count(*) FROM next_ids(100, 5); COMMIT",
        edition.push_ahead(5)
    ));
    let last: i64 = db.value("SELECT last_id()");
    server.crash_and_recover();
    assert!(server.connect().value::<i64>("SELECT next_id(5)") > last);
}

in_both_editions!(an_epoch_rolled_back_to_a_savepoint_leaves_no_lead);
fn an_epoch_rolled_back_to_a_savepoint_leaves_no_lead(edition: Edition) {
    let database = with_shard_5(edition);
    let mut db = database.connect();
    db.run("BEGIN; SAVEPOINT s; SELECT shardid.set_epoch('2011-08-24'); SELECT next_id(), next_id(5); ROLLBACK TO s");
    assert!(
        db.value::<bool>("SELECT id_time(greatest(next_id(), next_id(5))) <= clock_timestamp()")
    );
}

#[test]
fn a_new_epoch_excuses_no_other_rewrite() {
    let database = database_with_shard_5();
    let mut db = database.connect();
    db.run("CREATE SEQUENCE own");
    let set_epoch = "SELECT shardid.set_epoch('2020-01-01')";
    for (before, sequence, mint) in [
        (set_epoch, "own", "shardid.next_id_in('own', 'twitter', 1)"),
        (set_epoch, "shard_0005.id_seq", "next_id(5)"),
        (&format!("SAVEPOINT s; {set_epoch}; ROLLBACK TO s"), "shard_0005.id_seq", "next_id(5)"),
    ] {
        db.run(&format!("BEGIN; {before}; ALTER SEQUENCE {sequence} CACHE 1"));
        db.fails(&format!("SELECT {mint}"), "55000").mentions("altered in this transaction");
        db.run("ROLLBACK");
    }
}

in_both_editions!(a_shard_that_lost_its_sequence_keeps_the_epoch_fixed);
fn a_shard_that_lost_its_sequence_keeps_the_epoch_fixed(edition: Edition) {
    let database = with_shard_5(edition);
    let mut db = database.connect();
    db.run(&format!("SELECT next_id(5); DROP SEQUENCE {}", edition.sequence(5)));
    db.fails("SELECT shardid.set_epoch('2025-01-01')", "55000").mentions("Shard 5");
}
