//! What happens to an original asks for no take-over.

use shardid_harness::{Cluster, Database, Server};

use super::*;
use crate::{FINDINGS, migrate};

/// Leaves the rows as they were.
#[track_caller]
fn assert_coordinates(database: &Database, migration: &str) {
    let mut db = database.connect();
    assert_eq!(db.text("DELETE FROM sharded.photos RETURNING 1").lines().count(), 8);
    db.run(FILL);
    db.run(&migrate(migration, "SELECT"));
    assert_eq!(db.text("SELECT count(*) FROM shard_0000.photos") + &db.text(FINDINGS), "2");
}

fn fail_over(server: &mut Server) {
    let standby = server.standby("+0");
    standby.wait_until_caught_up_with(server);
    server.crash();
    standby.promote();
    *server = standby;
}

#[test]
fn a_coordinator_outlives_failovers_an_upgrade_and_a_new_name() {
    let mut cluster = Cluster::unjoined(&Cluster::builder(Server::builder()), 1);
    cluster.connect().run(&format!(
        "SELECT shardid.add_server('second', '127.0.0.1', {})",
        cluster.data[0].port
    ));
    filled(&cluster, "local,second");

    fail_over(&mut cluster.coordinator);
    assert_coordinates(&cluster.coordinator, "promoted");
    run_example(&cluster.coordinator, "docs/failover.md", 0, &[("db1b", &cluster.coordinator)]);
    fail_over(&mut cluster.data[0]);
    run_example(&cluster.coordinator, "docs/failover.md", 1, &[("db2b", &cluster.data[0])]);
    cluster.connect().run("CALL shardid.move_shard(2, 'second')");
    assert_coordinates(&cluster.coordinator, "both promoted");

    // Copies are still told, on the new timeline.
    let mut spare = Server::builder().initialise();
    start_copy_of_files(&mut cluster.coordinator, &mut spare);
    spare.connect().fails(COUNT, "55000").mentions("take_over");

    let mut new = Cluster::builder(Server::builder()).initialise();
    new.upgrade_from(&mut cluster.coordinator);
    assert_eq!(new.connect().text(COUNT), "8");
    run_example(&new, "docs/failover.md", 0, &[("db1b", &new)]);
    assert_coordinates(&new, "upgraded");

    from_outside(&new, "ALTER DATABASE postgres RENAME TO renamed");
    assert_coordinates(&named(&new, "renamed"), "renamed");
}
