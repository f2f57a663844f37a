//! Every node has the coordinator's epoch, layouts and public codes.

use shardid_harness::{Citus, Server, output_of};

use crate::{FINDINGS, PUSHED_DOWN, distributed_tables};

const SET_UP: &str = "
    SELECT shardid.set_epoch('2020-02-02 02:02 UTC'), shardid.create_public_id_key(),
           shardid.define_layout('it''s; odd', 34, 5, 14, '2021-01-01 UTC', '1 s')";
const PROBE: &str = "
    SELECT id_time(1 << 30), id_floor('2026-01-01 UTC'), decode_id(1 << 30, 'it''s; odd'), shardid.public_id(7),
           shardid.shard_for(-1)";

#[track_caller]
fn assert_all_agree(cluster: &Citus) {
    let expected = cluster.connect().text(PROBE);
    assert!(expected.starts_with("2020-02-02 02:02:00.128"), "{expected}");
    for worker in &cluster.workers {
        assert_eq!(worker.connect_as("app", "postgres").text(PROBE), expected);
    }
    assert_eq!(cluster.connect().text(FINDINGS), "");
}

#[test]
fn workers_present_and_later_follow_the_coordinator() {
    let mut cluster = Citus::unjoined(&Citus::builder(Server::builder()), 2);
    let later = cluster.workers.pop().unwrap();
    cluster.join();
    let (mut db, mut worker) = (cluster.connect(), cluster.workers[0].connect());
    db.run("CREATE EXTENSION shardid");
    db.run("CREATE ROLE app LOGIN; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO app");
    distributed_tables(&mut db);
    assert_eq!(worker.text("SELECT shardid.epoch()"), "2024-01-01 00:00:00+00");
    db.run(&format!("BEGIN; {SET_UP}; ROLLBACK"));
    assert_eq!(worker.text("SELECT shardid.epoch()"), "2024-01-01 00:00:00+00");
    db.run(SET_UP);
    db.run("CALL shardid.create_shards(7)");
    assert_eq!(worker.text("SELECT shardid.epoch()"), "2020-02-02 02:02:00+00");

    cluster.add(&later);
    cluster.workers.push(later);
    assert_all_agree(&cluster);
    db.run("SELECT rebalance_table_shards()");
    db.run(PUSHED_DOWN);
    let pushed_down =
        "SELECT DISTINCT id_time(id) > now() - interval '1 h', id_shard(id) > 0 FROM b";
    assert_eq!(db.text(pushed_down), "t|t");
    let code = db.text("SELECT shardid.public_id(7)");
    assert_eq!(db.text(&format!("SELECT k FROM a WHERE shardid.public_id(k) = '{code}'")), "7");

    let key = db.text("SELECT key FROM shardid.public_id_key");
    let table = db.text("SELECT oid::regclass FROM pg_class WHERE relname ~ '^citus_key_[^_]*$'");
    for node in cluster.nodes() {
        let mut app = node.connect_as("app", "postgres");
        app.fails(&format!("TABLE {table}"), "42501");
        assert_eq!(app.text(&format!("SELECT proname FROM pg_proc WHERE prosrc ~ '{key}'")), "");
    }
}

#[test]
fn shardid_may_come_before_citus() {
    let cluster = Citus::unjoined(&Citus::builder(Server::builder()), 1);
    let mut db = cluster.connect();
    db.run(&format!("CREATE EXTENSION shardid; {SET_UP}"));
    db.run("CALL shardid.create_shards(7)");
    cluster.join();
    db.run("CREATE ROLE app LOGIN");
    let mut worker = cluster.workers[0].connect();
    assert_eq!(
        worker.text("SELECT id_shard(next_id()), shardid.epoch()"),
        "8191|2020-02-02 02:02:00+00"
    );
    worker.fails("SELECT shardid.public_id(7)", "55000").mentions("sync_workers");
    let remedy = db.text("SELECT remedy FROM shardid.doctor()");
    db.run(&remedy);
    assert_all_agree(&cluster);
}

#[test]
fn the_first_id_of_any_worker_fixes_the_epoch() {
    let mut cluster = Citus::start(2);
    let set_epoch = "SELECT shardid.set_epoch('2020-01-01 UTC')";
    let mut db = cluster.connect();
    cluster.workers[1].stop();
    assert!(db.client.batch_execute(set_epoch).is_err());
    cluster.workers[1].resume();

    // One that is about to mint, on the old epoch.
    let mut worker = cluster.workers[1].connect();
    worker.run("BEGIN; SELECT next_ids(0)");
    std::thread::scope(|scope| {
        scope.spawn(|| db.fails(set_epoch, "55000").mentions("has minted"));
        cluster.workers[1].wait_until_blocked(1);
        worker.run("SELECT next_id(); COMMIT");
    });
    for node in cluster.nodes() {
        assert_eq!(node.connect().text("SELECT shardid.epoch()"), "2024-01-01 00:00:00+00");
    }
}

#[test]
fn a_dump_of_the_coordinator_restores_into_another_cluster() {
    let [old, new] = [Citus::start(1), Citus::start(1)];
    let mut db = old.connect();
    db.run(SET_UP);
    db.run("CALL shardid.create_shards(7)");
    let dump = old.coordinator.home().join("dump");
    output_of(old.coordinator.client("pg_dump").args(["-Fc", "-f"]).arg(&dump));
    output_of(
        new.coordinator.client("pg_restore").args(["--exit-on-error", "-d", "postgres"]).arg(&dump),
    );
    new.connect().run("CREATE ROLE app LOGIN");
    assert_all_agree(&new);
    assert_eq!(new.connect().text(PROBE), db.text(PROBE));
}

#[test]
fn a_superuser_installs_it_and_any_role_may_then_administer() {
    let cluster = Citus::unjoined(&Citus::builder(Server::builder()), 1);
    cluster.join();
    let mut db = cluster.connect();
    db.run("CREATE ROLE app LOGIN");
    cluster.nodes().for_each(|node| {
        node.connect()
            .run("SET citus.enable_ddl_propagation = off; ALTER DATABASE postgres OWNER TO app")
    });
    let mut app = cluster.coordinator.connect_as("app", "postgres");
    app.fails("CREATE EXTENSION shardid", "42501").mentions("only a superuser");
    db.run("CREATE EXTENSION shardid; SELECT shardid.grant_admin('app')");
    app.run(SET_UP);
    app.run("CALL shardid.create_shards(7)");
    assert_all_agree(&cluster);
    app.run(&crate::migrate("t", "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT next_id())"));
    app.run("CALL shardid.distribute_shards()");
    app.run("INSERT INTO shard_0001.t DEFAULT VALUES");
    assert_eq!(app.text(FINDINGS), "");
}

#[test]
fn an_epoch_that_is_rolled_back_leaves_no_trace_on_a_worker() {
    let cluster = Citus::start(1);
    let mut db = cluster.connect();
    crate::distributed_tables(&mut db);
    db.run("BEGIN; SET LOCAL citus.enable_metadata_sync = off; SELECT shardid.set_epoch('2020-01-01 UTC')");
    assert_eq!(db.text("SHOW citus.multi_shard_modify_mode"), "sequential");
    assert_eq!(db.text("SELECT DISTINCT id_time(k) FROM a"), "2020-01-01 00:00:00+00");
    db.fails(crate::PUSHED_DOWN, "55000").mentions("Commit first");
    db.run("ROLLBACK");
    db.run(crate::PUSHED_DOWN);
    assert_eq!(db.text("SELECT max(id_time(id)) < now() + '1 min' FROM b"), "t");
}
