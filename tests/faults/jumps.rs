//! `shardid.max_jump` and `shardid.accept_clock()`, on servers that do not preload the library.

use shardid_harness::{Server, TestDatabase};

use crate::{insert, start};

const MINT: &str = "SELECT next_id(5)";

fn guarded() -> Server {
    start(Server::builder().set("shardid.max_jump = '1min'"))
}

#[test]
fn a_jump_stops_every_way_of_minting_and_leaves_no_trace() {
    let server = guarded();
    let mut db = server.connect();
    db.run(&format!("CREATE SEQUENCE own; {}", insert(1)));
    let status = db.text("SELECT shard, last_id FROM shardid.status");
    server.set_clock("+365d");
    for mint in [
        "next_id()",
        "next_id(5)",
        "next_ids(2, 5)",
        "next_id_after(1, 5)",
        "shardid.next_id_in('own', 'twitter', 1)",
    ] {
        for db in [&mut db, &mut server.connect()] {
            db.fails(&format!("SELECT {mint}"), "55000")
                .mentions("jumped forward by 87")
                .mentions("accept_clock()");
        }
    }
    assert_eq!(db.text("SELECT shard, last_id FROM shardid.status"), status);
    let finding = db.text("SELECT severity, remedy FROM shardid.doctor() WHERE subject = 'clock'");
    assert!(finding.starts_with("error|SELECT shardid.accept_clock();"), "{finding}");

    for within in ["+50", "-3600", "+0"] {
        server.set_clock(within);
        db.run(MINT);
    }
    server.set_clock("+3600");
    db.run("SET shardid.max_jump = ' Off'; SELECT next_id(5)");
}

#[test]
fn a_jump_before_the_library_is_first_loaded_counts() {
    let mut server = guarded();
    server.stop();
    server.resume();
    server.set_clock("+3600");
    server.connect().fails(MINT, "55000");
}

#[test]
fn an_idle_shard_is_no_jump_and_nor_is_a_restart() {
    let mut server = guarded();
    server.connect().run(MINT);
    server.stop();
    server.set_clock("+365d");
    server.resume();
    let mut db = server.connect();
    db.run(MINT);
    db.run("SET shardid.max_jump = 0; SELECT pg_sleep(0.1); SELECT next_ids(10000, 5)");
}

#[test]
fn an_accepted_clock_holds_for_the_whole_server_until_it_restarts() {
    let mut server = guarded();
    let mut other = server.sibling("other", "").connect();
    other.run("CREATE EXTENSION shardid; SELECT next_id()");
    server.set_clock("+3600");
    other.fails("SELECT next_id()", "55000");
    server.connect().run("SELECT shardid.accept_clock()");
    other.run("SELECT next_id()");

    server.kill_backend(other.pid());
    let mut db = server.connect();
    db.run(MINT);
    server.set_clock("+3700");
    db.fails(MINT, "55000");

    // Accepting a clock that was set back lowers the mark.
    server.set_clock("+0");
    server.connect().run("SELECT shardid.accept_clock()");
    server.set_clock("+3600");
    db.fails(MINT, "55000");

    db.run("SELECT shardid.accept_clock()");
    server.stop();
    server.set_clock("+0");
    server.resume();
    server.set_clock("+3600");
    server.connect().fails(MINT, "55000");
}

#[test]
fn a_promoted_standby_counts_from_its_own_start() {
    let primary = guarded();
    let (steady, jumped) = (primary.standby("+3600"), primary.standby("+0"));
    steady.promote();
    steady.connect().run(MINT);
    jumped.set_clock("+3600");
    jumped.promote();
    jumped.connect().fails(MINT, "55000");
}

#[test]
fn only_a_superuser_sets_the_limit_or_accepts_the_clock() {
    let database = TestDatabase::create().with_roles();
    let (mut app, mut db) = (database.ordinary_role(), database.connect());
    db.run("SELECT shardid.grant_admin('app'), next_id()");
    assert_eq!(db.text("SHOW shardid.max_jump"), "off");
    db.fails("SET shardid.max_jump = 'soon'", "22023").mentions("or off");
    app.fails("SELECT shardid.accept_clock()", "42501");
    app.fails("SET shardid.max_jump = off", "42501");
}
