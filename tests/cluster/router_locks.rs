//! Routers and PostgreSQL's lock table, which has no room for the partitions of ten at once.

use shardid_harness::{Builder, Cluster, Connection, Server};

use crate::{FINDINGS, migrate};

const TABLES: usize = 10;

/// A statement for each table, whose name is `t`.
fn for_each_table(statement: impl Fn(&str) -> String) -> String {
    (0..TABLES).map(|n| statement(&format!("t{n}"))).collect::<Vec<_>>().join(";")
}

fn ten_routers(builder: Builder, shards: usize) -> (Cluster, Connection) {
    let cluster = Cluster::unjoined(&Cluster::builder(builder), 1);
    cluster.add(0);
    let mut db = cluster.connect();
    db.run(&format!("CALL shardid.create_shards({shards}, '{{a}}')"));
    let columns = "id bigint PRIMARY KEY DEFAULT next_id(), k bigint, junk int DEFAULT 1, n int";
    db.run(&migrate("tables", &for_each_table(|t| format!("CREATE TABLE {t} ({columns})"))));
    (0..TABLES).for_each(|n| db.run(&format!("CALL shardid.create_router('t{n}', 'k', 'key')")));
    (cluster, db)
}

fn routers_work(cluster: &mut Cluster, db: &mut Connection) {
    // Release 0.1.0 gave every partition the defaults, and dropping each takes a lock of its own.
    db.run("ALTER TABLE sharded.t0 ALTER junk SET DEFAULT 1");
    db.run(&migrate("drop", &for_each_table(|t| format!("ALTER TABLE {t} DROP junk"))));
    db.run(&migrate("add", &for_each_table(|t| format!("ALTER TABLE {t} ADD w int DEFAULT 7"))));
    db.run(&for_each_table(|t| format!("INSERT INTO sharded.{t} (k) VALUES (9)")));
    db.run("CALL shardid.move_shard(9, 'local')");
    let lookups = for_each_table(|t| format!("SELECT w FROM sharded.{t} WHERE k = 9"));
    assert_eq!(db.text(&lookups), ["7"; TABLES].join("\n"));

    // From its sixth call, a function tries a plan for all shards.
    let add = |t: &str| format!("total := total + (SELECT w FROM sharded.{t} WHERE k = key)");
    db.run(&format!(
        "CREATE FUNCTION total(key bigint) RETURNS int LANGUAGE plpgsql AS $$
         DECLARE total int := 0; BEGIN {}; RETURN total; END $$",
        for_each_table(add)
    ));
    let calls = "SELECT sum(total(9)) FROM generate_series(1, 7)";
    assert_eq!(db.text(&format!("SET LOCAL plan_cache_mode = force_custom_plan; {calls}")), "490");
    // The lock table grows into spare shared memory, of which newer servers have more.
    if db.value("SELECT current_setting('server_version_num')::int < 160000") {
        cluster.connect().fails(calls, "53200");
    }
    assert!(cluster.coordinator.log().contains("run: ALTER SYSTEM SET max_locks_per_transaction"));
    for name in ["local", "a"] {
        let remedy = format!("SELECT remedy FROM shardid.doctor() WHERE subject = 'server {name}'");
        cluster.server(name).connect().run(&cluster.connect().value::<String>(&remedy));
    }
    // The settings wait for a restart, so this still has the small table.
    db.run("CALL shardid.create_router('t0', 'id', 'id', 'extra')");
    db.run("CALL shardid.drop_router('extra')");
    for name in ["local", "a"] {
        cluster.server_mut(name).stop();
        cluster.server_mut(name).resume();
    }
    assert_eq!(cluster.connect().text(FINDINGS), "");
    let scans = for_each_table(|t| format!("SELECT count(*) FROM sharded.{t}"));
    let mut at_once = [cluster.connect(), cluster.connect()];
    for db in &mut at_once {
        assert_eq!(db.text(&format!("BEGIN; {calls}")), "490");
        assert_eq!(db.text(&scans), ["1"; TABLES].join("\n"));
    }
}

#[test]
fn ten_routers_fit_a_small_lock_table() {
    let small = Server::builder().set("max_locks_per_transaction = 10").set("max_connections = 20");
    let (mut cluster, mut db) = ten_routers(small, 80);
    routers_work(&mut cluster, &mut db);
}

#[test]
#[ignore = "takes minutes"]
fn ten_routers_over_2000_shards_work_on_default_settings() {
    let (mut cluster, mut db) = ten_routers(Server::builder(), 2000);
    routers_work(&mut cluster, &mut db);
}
