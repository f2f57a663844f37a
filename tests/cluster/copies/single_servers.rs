//! A database with no other servers: each copy gets its own rows, with no call.

use shardid_harness::{Cluster, Database, Server};

use super::*;
use crate::{FINDINGS, migrate};

/// Each session starts without our library, and with a transaction that is rolled back.
#[track_caller]
fn assert_has_its_own_rows(copy: &Database) {
    copy.connect().run("DELETE FROM shard_0001.photos WHERE user_id = 1");
    let mut db = copy.connect();
    for (begin, end) in [("BEGIN READ ONLY", "ROLLBACK"), ("BEGIN; SAVEPOINT s", "ROLLBACK TO s")] {
        db.run(begin);
        assert_eq!(db.text("SELECT count(*) FROM sharded_parts.photos_0001"), "1");
        db.run(end);
    }
    assert_eq!(db.text(&format!("{COUNT}; ROLLBACK")), "7");
    copy.at_once(3, |_, db| assert_eq!(db.text(COUNT), "7"));
    copy.connect().run("TRUNCATE sharded_parts.photos_0002");
    copy.connect().run("DELETE FROM sharded.photos");
    assert_eq!(db.text("SELECT count(*) FROM shard_0000.photos"), "0");
    db.run(&migrate("drill", "ALTER TABLE photos DROP caption"));
    db.run("CALL shardid.drop_router('by_user')");
    let address = db.text("SELECT port, dbname FROM shardid.locate(next_id_for(1))");
    assert_eq!(address, format!("{}|{}", copy.port, copy.name));
}

#[track_caller]
fn assert_is_whole(original: &Database) {
    assert_eq!(original.connect().text("SELECT count(caption) FROM sharded.by_user"), "8");
}

#[test]
fn each_kind_of_copy_gets_its_own_rows() {
    let mut cluster = Cluster::start(0);
    let port = cluster.coordinator.port;
    cluster.connect().run(&format!("SELECT shardid.set_local_address('127.0.0.1', {port})"));
    drop(filled(&cluster, "local"));
    let (original, mut spare) = (&mut cluster.coordinator, Server::builder().start_bare());

    assert_has_its_own_rows(&restored(original, original, "beside"));
    assert_has_its_own_rows(&from_template(original, "clone"));
    let elsewhere = restored(original, &spare, "elsewhere");
    assert_has_its_own_rows(&elsewhere);
    start_copy_of_files(original, &mut spare);
    assert_has_its_own_rows(&spare);
    start_base_backup(original, &mut spare);
    assert_has_its_own_rows(&spare);
    assert_is_whole(original);

    // The script that set up the original, run again in the copy.
    let mut db = spare.connect();
    assert!(db.text(FINDINGS).contains("set_local_address"));
    db.run(&format!("SELECT shardid.set_local_address('127.0.0.1', {port})"));
    db.run("DELETE FROM sharded.photos");
    assert_is_whole(original);
    db.run(&format!("SELECT shardid.set_local_address('127.0.0.1', {})", spare.port));
    db.run("CALL shardid.take_over()");
    assert_eq!(db.text(COUNT) + &db.text(FINDINGS), "0");

    // Another database takes the name under which this one knew itself.
    from_outside(original, "ALTER DATABASE postgres RENAME TO renamed");
    let renamed = named(original, "renamed");
    let successor = from_template(&renamed, "postgres");
    assert_has_its_own_rows(&renamed);
    assert_is_whole(&successor);
}

#[test]
fn a_standby_never_reads_its_primary_and_once_promoted_reads_itself() {
    let cluster = Cluster::start(0);
    filled(&cluster, "local");
    cluster.connect().run("CREATE ROLE app LOGIN; SELECT shardid.grant_access('app', NULL)");
    let standby = cluster.coordinator.standby("+0");
    standby.connect().fails(COUNT, "55000").mentions("standby");
    standby.promote();
    // Any role's query corrects the address, even that of one who cannot log in there.
    standby.connect_as("app", "postgres").fails(COUNT, "2F003");
    assert_has_its_own_rows(&standby);
    assert_is_whole(&cluster.coordinator);
    assert_eq!(standby.connect().text(FINDINGS), "");
}

/// In a snapshot of a machine, all is as it was recorded but for where an address leads.
#[test]
fn a_loopback_that_has_come_to_lead_elsewhere_is_not_followed() {
    let (original, snapshot) = (Cluster::start(0), Cluster::start(0));
    filled(&original, "local");
    let mut db = crate::routed(&snapshot, 4, "local");
    db.run(&format!(
        "ALTER SERVER shardid_local OPTIONS (SET port '{}')",
        original.coordinator.port
    ));
    snapshot.connect().run("DELETE FROM sharded.photos");
    assert_eq!(original.connect().text(COUNT), "8");
}
