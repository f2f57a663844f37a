//! Restoring data servers too: for a drill, or in the place of one that is lost.

use shardid_harness::{Cluster, Server};

use super::*;
use crate::{FINDINGS, assert_no_trace_of_a_move, migrate, move_until};

#[test]
fn a_drill_with_dumps_taken_during_a_move_leaves_the_original_alone() {
    let builder = Cluster::builder(Server::builder()).set("log_connections = on");
    let cluster = Cluster::unjoined(&builder, 2);
    let mut db = cluster.connect();
    for (name, server) in ["second", "third"].iter().zip(&cluster.data) {
        db.run(&format!("SELECT shardid.add_server('{name}', '127.0.0.1', {})", server.port));
    }
    filled(&cluster, "local,second");
    db.run(&move_until(1, "third", "verifying", false));
    let servers = [builder.clone().start_bare(), builder.start_bare()];
    let drill = restored(&cluster.coordinator, &servers[0], "app");
    let second = restored(&cluster.data[0], &servers[0], "second");
    let third = restored(&cluster.data[1], &servers[1], "app");
    assert!(third.connect().text(FINDINGS).contains("it is a copy of data server \"third\""));
    assert_eq!(third.connect().text("SELECT count(*) FROM pg_subscription"), "1");
    let before: Vec<usize> = cluster.servers().map(logins).collect();

    // An old dump of the coordinator can meet servers of any term.
    second.connect().run("UPDATE shardid.membership SET cluster = cluster || '/3'");
    let mut copy = drill.connect();
    copy.run(&format!(
        "SELECT shardid.add_server('second', '127.0.0.1', {}, 'second')",
        second.port
    ));
    assert_eq!(copy.text(COUNT), "8");
    copy.fails("CALL shardid.abort_move(1)", "55000").mentions("\"third\"");
    run_example(&drill, "docs/backups.md", 0, &[("drill1", &drill), ("drill3", &third)]);
    assert_eq!(third.connect().text("SELECT count(*) FROM pg_subscription"), "0");
    copy.run("CALL shardid.abort_move(1)");
    copy.run("CALL shardid.move_shard(1, 'third')");
    assert_eq!(copy.text(COUNT) + &copy.text(FINDINGS), "8");
    copy.run("DELETE FROM sharded.photos");
    copy.run(&migrate("drill", "ALTER TABLE photos DROP caption"));
    assert_eq!(cluster.servers().map(logins).collect::<Vec<_>>(), before);

    db.run("CALL shardid.move_shard(1, 'third')");
    assert_eq!(db.text("SELECT count(caption) FROM sharded.photos") + &db.text(FINDINGS), "8");
    assert_no_trace_of_a_move(&cluster);
}

#[test]
fn a_coordinator_and_a_server_are_restored_from_before_a_switch_and_a_take_over() {
    let cluster = Cluster::start(1);
    let (mut old, a) = (filled(&cluster, "local,a"), &cluster.data[0]);
    old.run(&move_until(0, "a", "copying", false));
    let copy = restored(&cluster.coordinator, &cluster.coordinator, "copy");
    old.run("CALL shardid.move_shard(0, 'a')");
    let restored_a = restored(a, a, "restored");

    let mut new = copy.connect();
    new.fails("CALL shardid.take_over()", "55000").mentions("serve shard 0");
    new.run("SELECT shardid.node_place(0, 'a', 'active')");
    new.run("CALL shardid.take_over()");
    new.run("CALL shardid.move_shard(0, 'a')");
    assert_eq!(new.text(COUNT) + &new.text(FINDINGS), "8");

    new.run(&format!(
        "SELECT shardid.add_server('a', '127.0.0.1', {}, '{}')",
        a.port, restored_a.name
    ));
    new.run(FILL);
    assert_eq!(new.text(COUNT) + &new.text(FINDINGS), "16");
    assert_eq!(a.connect().text("SELECT count(*) FROM shard_0001.photos"), "2");
}

/// Slots and subscriptions are listed for the whole server, and the copy's move has the original's name.
#[test]
fn aborting_a_copied_move_on_the_same_servers_spares_the_originals() {
    const SLOT: &str =
        "SELECT active_pid FROM pg_replication_slots WHERE active AND slot_name ~ '^shardid'";
    let cluster = Cluster::start(1);
    let (mut db, a) = (filled(&cluster, "local"), &cluster.data[0]);
    db.run(&move_until(0, "a", "verifying", false));
    let mut copy = restored(&cluster.coordinator, &cluster.coordinator, "copy").connect();
    restored(a, a, "copy");
    let sender: i32 = db.value(SLOT);
    copy.run(&format!("SELECT shardid.add_server('a', '127.0.0.1', {})", a.port));
    copy.run("CALL shardid.abort_move(0)");
    assert_eq!(db.value::<i32>(SLOT), sender);
    db.run("CALL shardid.move_shard(0, 'a')");
    assert_eq!(db.text(COUNT) + &copy.text(COUNT), "88");
}
