//! No number has two minters.

use shardid_harness::{Citus, Connection, Server};

use crate::{FINDINGS, PUSHED_DOWN, distributed_tables, minters};

#[test]
fn every_node_mints_for_a_number_of_its_own() {
    let cluster = Citus::start(2);
    let mut db = cluster.connect();
    distributed_tables(&mut db);
    db.run("INSERT INTO b (k) SELECT k FROM a, generate_series(1, 100)");
    assert_eq!(minters(&mut db), "8190 8191");

    db.run("CREATE TABLE r (id bigint PRIMARY KEY DEFAULT next_id(), k bigint); SELECT create_reference_table('r')");
    std::thread::scope(|scope| {
        for node in cluster.nodes() {
            scope.spawn(|| {
                let mut db = node.connect();
                db.run("INSERT INTO b (k) SELECT generate_series(1, 50000)");
                db.run("COPY b (k) FROM PROGRAM 'seq 1000'");
                db.run("INSERT INTO r (k) VALUES (1), (2)");
                db.run("INSERT INTO r (k) SELECT k FROM a WHERE k < 10");
                db.run("INSERT INTO r (k) SELECT k FROM r WHERE k = 9 LIMIT 1");
                db.run("COPY r (k) FROM PROGRAM 'seq 10'");
                let id: i64 = db.value("INSERT INTO b (k) VALUES (1) RETURNING id");
                assert_eq!(db.value::<i64>("SELECT lastval()"), id);
            });
        }
    });
    assert_eq!(minters(&mut db), "0 8190 8191");
    let replicas = "SELECT DISTINCT result FROM run_command_on_placements('r', 'SELECT (count(*), sum(id)) FROM %s')";
    assert!(db.text(replicas).starts_with("(66,") && db.text(replicas).lines().count() == 1);

    let mut worker = cluster.workers[1].connect();
    assert_eq!(
        worker.text("SELECT id_shard(next_ids(1)), id_shard(next_id_after(1)), id_shard(next_id(8190)), shard FROM shardid.status"),
        "8190|8190|8190|8190"
    );
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn a_node_refuses_a_number_that_another_mints() {
    let cluster = Citus::start(2);
    let (mut db, mut worker) = (cluster.connect(), cluster.workers[0].connect());
    db.run("CALL shardid.create_shards(4)");
    db.run("CREATE SEQUENCE tickets");
    distributed_tables(&mut db);
    db.run("ALTER TABLE b ADD ticket bigint");
    db.run("ALTER TABLE b ALTER ticket SET DEFAULT shardid.next_id_in('tickets', 'js53', 1)");
    for call in [
        "next_id(0)",
        "next_id(8190)",
        "shard_0001.next_id()",
        "next_id_for(7)",
        "next_ids(2, 1)",
        "next_id_after(1, 0)",
        "next_id_beside(1024)",
        "next_id_anywhere()",
        "shardid.next_id_in('tickets', 'js53', 1)",
    ] {
        worker.fails(&format!("SELECT {call}"), "55000").mentions("coordinator");
        db.fails(&format!("SELECT {call} FROM a"), "55000").mentions("Citus worker");
    }
    db.fails(PUSHED_DOWN, "55000").mentions("temporary table");
    db.run("CREATE TEMP TABLE source AS TABLE a; INSERT INTO b (k) SELECT k FROM source");
    assert_eq!(db.text("SELECT count(DISTINCT ticket) FROM b"), "2000");

    db.fails("SELECT next_id(8191)", "55000").mentions("Citus worker");
    db.fails("SELECT next_id_beside(8191 << 10)", "55000").mentions("Citus worker");
    db.fails("CREATE SEQUENCE own; SELECT shardid.next_id_in('own', 'default', 8190)", "55000")
        .mentions("Citus worker");
    for call in [
        "create_shard(9)",
        "set_epoch('2020-01-01')",
        "create_public_id_key()",
        "define_layout('x', 41, 1, 1, now())",
    ] {
        worker.fails(&format!("SELECT shardid.{call}"), "55000").mentions("this is a Citus worker");
    }
}

#[test]
fn shards_and_pools_keep_clear_of_workers_and_the_other_way_round() {
    let cluster = Citus::unjoined(&Citus::builder(Server::builder()), 3);
    let mut db = cluster.connect();
    cluster.register_coordinator();
    cluster.add(&cluster.workers[0]);
    db.run("CREATE EXTENSION shardid");
    db.run(&format!("SELECT citus_remove_node('127.0.0.1', {})", cluster.workers[0].port));
    // It does not know that it was removed, and goes on minting.
    assert_eq!(cluster.workers[0].connect().text("SELECT id_shard(next_id())"), "8191");
    db.fails("SELECT shardid.create_shard(8191)", "55000").mentions("Citus worker");
    db.fails("CALL shardid.create_shards(8192)", "55000").mentions("Citus worker");
    db.fails("SELECT shardid.create_node_pool('p', 2, '1h', 'default', 8190)", "55000")
        .mentions("Citus worker");

    db.run("SELECT shardid.create_shard(8190); SELECT shardid.create_node_pool('p', 10, '1h', 'default', 8180)");
    for worker in &cluster.workers[1..] {
        cluster.add(worker);
        worker
            .connect()
            .fails("SELECT next_id()", "55000")
            .mentions("belongs to a shard or a pool");
    }
    assert_eq!(
        db.text("SELECT count(*) FROM shardid.doctor() WHERE problem ~ 'it cannot mint'"),
        "2"
    );
    db.run("SELECT next_id(8190)");

    cluster.add(&cluster.workers[0]);
    db.run(&format!("SELECT citus_remove_node('127.0.0.1', {})", cluster.workers[0].port));
    db.run(&format!(
        "SELECT citus_add_node('127.0.0.1', {}, groupid => 100)",
        cluster.workers[0].port
    ));
    assert_eq!(cluster.workers[0].connect().text("SELECT id_shard(next_id())"), "8092");
}

#[test]
fn a_server_that_joins_stops_minting_for_shard_0_and_one_without_metadata_refuses() {
    let cluster = Citus::unjoined(&Citus::builder(Server::builder()), 1);
    let (mut db, mut worker) = (cluster.connect(), cluster.workers[0].connect());
    worker.run("CREATE EXTENSION shardid");
    assert_eq!(worker.text("SELECT id_shard(next_id())"), "0");
    db.run("CREATE EXTENSION shardid; SELECT shardid.set_epoch('2020-01-01 UTC')");
    cluster.join();
    assert_eq!(
        worker.text("SELECT id_shard(next_id()), shardid.epoch()"),
        "8191|2020-01-01 00:00:00+00"
    );

    distributed_tables(&mut db);
    db.run(&format!("SELECT stop_metadata_sync_to_node('127.0.0.1', {})", cluster.workers[0].port));
    db.fails(PUSHED_DOWN, "55000").mentions("start_metadata_sync_to_all_nodes");
    db.fails("SELECT max(id_time(k)) FROM a", "55000");
    let remedy = db.text("SELECT remedy FROM shardid.doctor()");
    db.run(&remedy);
    db.run(PUSHED_DOWN);
    assert_eq!(minters(&mut db), "8191");
}

#[test]
fn a_cluster_of_the_first_release_refuses_until_it_is_updated() {
    let cluster = Citus::unjoined(&Citus::builder(Server::builder()), 2);
    cluster.join();
    let mut db = cluster.connect();
    db.run("CREATE EXTENSION shardid VERSION '0.1.0-frozen'");
    db.run("SELECT shardid.set_epoch('2025-06-01 UTC'), shardid.create_public_id_key()");
    distributed_tables(&mut db);
    // What a worker had minted on the default epoch, which lies far ahead on the cluster's.
    db.run("SELECT run_command_on_workers($$SELECT setval('shardid.id_seq', id_floor(now(), '2024-01-01 UTC') >> 13)$$)");
    db.run("INSERT INTO b (k) VALUES (1)");
    db.fails(PUSHED_DOWN, "55000").mentions("ALTER EXTENSION shardid UPDATE");

    db.run("ALTER EXTENSION shardid UPDATE");
    db.run(PUSHED_DOWN);
    assert_eq!(minters(&mut db), "0 8190 8191");
    assert_eq!(db.text("SELECT bool_and(id_time(id) BETWEEN now() - interval '1 h' AND now() + interval '1 min') FROM b"), "t");
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn each_node_rewinds_its_own_number() {
    let builder = Citus::builder(Server::builder().fake_clock());
    let cluster = Citus::unjoined(&builder, 1);
    cluster.join();
    let mut db = cluster.connect();
    db.run("CREATE EXTENSION shardid");
    distributed_tables(&mut db);
    for (node, number) in cluster.nodes().zip([0, 8191]) {
        let mut db = node.connect();
        let insert_in_2040 = |db: &mut Connection| {
            node.set_clock("2040-01-01 00:00:00");
            let id: i64 = db.value("SELECT next_id()");
            node.set_clock("+0");
            db.run(&format!("INSERT INTO b VALUES ({id}, 1)"));
        };
        insert_in_2040(&mut db);
        let remedy = cluster.connect().text("SELECT remedy FROM shardid.doctor() LIMIT 1");
        assert!(remedy.starts_with(&format!("SELECT shardid.rewind({number})")), "{remedy}");
        db.run(&remedy);
        assert_eq!(db.text("SELECT id_time(next_id()) < now() + '1 min'"), "t");
        assert_eq!(cluster.connect().text(FINDINGS), "");
        insert_in_2040(&mut db);
        db.run(&remedy);
    }
}
