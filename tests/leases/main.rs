//! Node leases. Most tests freeze the clock, and move it by hand.

use std::collections::HashSet;

use shardid_harness::{Connection, Server, TestDatabase, manual};

const LEASE: &str = "SELECT * FROM shardid.lease_node('web', 'host', '1 minute')";

fn set_time(server: &Server, time: &str) {
    server.set_clock(&format!("2030-01-01 {time}"));
}

/// A pool of one number with a quarantine of ten minutes, at midnight.
fn single_number() -> (Server, Connection) {
    let server = Server::builder().fake_clock().start();
    let mut db = server.connect();
    db.run("SELECT shardid.create_node_pool('web', 1, '10 minutes')");
    set_time(&server, "00:00:00");
    (server, db)
}

/// The token, and the time of day of `not_before`.
#[track_caller]
fn lease(db: &mut Connection) -> (String, String) {
    let row = db.text(&LEASE.replace('*', "token, not_before::time"));
    let (token, not_before) = row.split_once('|').unwrap();
    (token.into(), not_before.into())
}

fn renew(token: &str, ttl: &str) -> String {
    format!("SELECT shardid.renew_lease('{token}', '{ttl}')::time")
}

fn view(db: &mut Connection) -> String {
    db.text(
        "SELECT node, state, holder, expires_at::time, rests_until::time FROM shardid.node_leases",
    )
}

#[test]
fn an_expired_number_rests_and_its_token_is_stale() {
    let (server, mut db) = single_number();
    let (token, not_before) = lease(&mut db);
    assert_eq!(not_before, "00:00:00");
    assert_eq!(view(&mut db), "0|held|host|00:01:00|00:11:00");

    set_time(&server, "00:00:30");
    assert_eq!(db.text(&renew(&token, "90 s")), "00:02:00");
    assert_eq!(db.text(&renew(&token, "1 s")), "00:02:00");

    set_time(&server, "00:02:00");
    db.fails(&renew(&token, "1 min"), "42704").mentions("expired");
    assert_eq!(view(&mut db), "0|resting|host|00:02:00|00:12:00");
    set_time(&server, "00:11:59");
    db.fails(LEASE, "55000").mentions("used up").mentions("00:12:00");

    set_time(&server, "00:12:00");
    assert_eq!(view(&mut db), "");
    let (successor, not_before) = lease(&mut db);
    assert_eq!(not_before, "00:12:00.001");
    db.fails(&renew(&token, "1 min"), "42704");
    db.fails(&format!("SELECT shardid.release_lease('{token}')"), "42704");
    db.run(&renew(&successor, "1 min"));
}

#[test]
fn a_released_number_rests_from_its_last_use() {
    let (server, mut db) = single_number();
    let (token, _) = lease(&mut db);
    set_time(&server, "00:00:10");
    db.run(&format!("SELECT shardid.release_lease('{token}', '2029-01-01')"));
    assert_eq!(view(&mut db), "0|resting|host|00:00:10|00:10:10");
    set_time(&server, "00:00:05");
    db.fails(&renew(&token, "1 min"), "42704");

    // This holder's clock ran ahead, and it reports so only after its lease has expired.
    set_time(&server, "01:00:00");
    let (token, _) = lease(&mut db);
    set_time(&server, "01:05:00");
    db.run(&format!("SELECT shardid.release_lease('{token}', '2030-01-01 02:00')"));
    set_time(&server, "02:09:59");
    db.fails(LEASE, "55000");
    set_time(&server, "03:00:00");
    let (token, not_before) = lease(&mut db);
    assert_eq!(not_before, "02:10:00.001");

    // A clock that steps back must not hand out earlier holders' times again.
    set_time(&server, "00:00:00");
    db.run(&format!("SELECT shardid.release_lease('{token}')"));
    assert_eq!(view(&mut db), "0|resting|host|03:00:00|03:10:00");
}

#[test]
fn racing_holders_each_get_a_number_of_their_own() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("SELECT shardid.create_node_pool('web', 200)");
    let take = "SELECT node FROM shardid.lease_node('web', 'host', '1 hour')";
    let taken = database.at_once(8, |_, db| (0..25).map(|_| db.value(take)).collect::<Vec<i32>>());
    assert_eq!(taken.into_iter().flatten().collect::<HashSet<_>>(), (0..200).collect());
    db.fails(take, "55000");

    // An open transaction holds up nobody, and its rollback frees the number.
    let (take, mut other) = (take.replace("web", "pair"), database.connect());
    db.run("SELECT shardid.create_node_pool('pair', 2)");
    assert_eq!(db.text(&format!("BEGIN; {take}")), "0");
    assert_eq!(other.text(&format!("SET lock_timeout = '20s'; {take}")), "1");
    db.run("ROLLBACK");
    assert_eq!(other.text(&take), "0");
}

#[test]
fn a_lease_outlives_a_crash_with_asynchronous_commit_and_a_restore() {
    let mut server = Server::builder().set("wal_writer_delay = 10s").start();
    let mut db = server.connect();
    db.run("SELECT shardid.create_node_pool('web', 1)");
    db.run("SET synchronous_commit = off");
    let token = db.text("SELECT token FROM shardid.lease_node('web', 'host', '1 hour')");
    server.crash_and_recover();
    for mut db in [server.connect(), server.restored_copy()] {
        db.fails(LEASE, "55000");
        db.run(&renew(&token, "2 hours"));
    }

    // The WAL writer can win the race above by luck, so look at the setting too.
    let setting = format!(
        "BEGIN; SET synchronous_commit = off; {}; SHOW synchronous_commit",
        renew(&token, "1 s")
    );
    assert!(server.connect().text(&setting).ends_with("\non"));
}

#[test]
fn leasing_takes_a_grant_and_sound_arguments() {
    let database = TestDatabase::create().with_roles();
    let (mut db, mut app) = (database.connect(), database.ordinary_role());
    let create = "SELECT shardid.create_node_pool(' Web ', 4::smallint)";
    app.fails(create, "42501");
    db.run(create);
    db.run(create);
    db.fails("SELECT shardid.create_node_pool('web', 8)", "42710").mentions("4 numbers");
    assert_eq!(db.text("SELECT name, size, quarantine FROM shardid.node_pools"), "web|4|24:00:00");

    app.fails(LEASE, "42501").mentions("GRANT UPDATE ON shardid.pool_nodes TO app");
    db.run("GRANT UPDATE ON shardid.pool_nodes TO app");
    let token = app.text("SELECT token FROM shardid.lease_node('WEB', 'o''brien; --', '1 day')");
    assert_eq!(app.text("SELECT holder FROM shardid.node_leases"), "o'brien; --");
    assert!(
        !app.text("TABLE shardid.pool_nodes").replace('-', "").contains(&token.replace('-', ""))
    );

    for (call, sqlstate) in [
        ("create_node_pool('x', 0)", "22003"),
        ("create_node_pool('x', 65537)", "22003"),
        ("create_node_pool('x', 1, '-1 s')", "22003"),
        ("create_node_pool('', 1)", "22023"),
        ("create_node_pool('x', NULL)", "22004"),
        ("lease_node('nope', 'h', '1 s')", "42704"),
        ("lease_node('web', 'h', '0')", "22003"),
        ("lease_node('web', 'h', '100000000 years')", "22003"),
        ("lease_node('web', NULL, '1 s')", "22004"),
        ("renew_lease(gen_random_uuid(), '1 s')", "42704"),
        ("renew_lease(NULL, '1 s')", "22004"),
        (&format!("release_lease('{token}', 'infinity')"), "22008"),
        (&format!("release_lease('{token}', '294276-12-31 23:00')"), "22008"),
        (&format!("release_lease('{token}', now() + '11 years')"), "22008"),
    ] {
        db.fails(&format!("SELECT shardid.{call}"), sqlstate);
    }
    app.run(&format!("SELECT shardid.release_lease('{token}')"));
}

#[test]
fn the_manual_runs() {
    let output = manual::run_page(&TestDatabase::create().with_roles(), "docs/leases.md");
    assert!(output.contains("resting"), "{output}");
}
