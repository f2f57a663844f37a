//! Routers and PostgreSQL's lock table, which holds about three locks for each of 2,000 shards.

use shardid_harness::{Builder, Cluster, Connection, Server};

use crate::migrate;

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

fn migrations_finish(db: &mut Connection) {
    db.run(&migrate("drop", &for_each_table(|t| format!("ALTER TABLE {t} DROP junk"))));
    db.run(&migrate("add", &for_each_table(|t| format!("ALTER TABLE {t} ADD w int DEFAULT 7"))));
    let insert =
        |t: &str| format!("INSERT INTO sharded.{t} VALUES (next_id_for(9), 9, 1) RETURNING w");
    assert_eq!(db.text(&for_each_table(insert)), ["7"; TABLES].join("\n"));
}

#[test]
fn ten_routers_fit_a_small_lock_table() {
    let small = Server::builder().set("max_locks_per_transaction = 10").set("max_connections = 40");
    let (_cluster, mut db) = ten_routers(small, 200);
    migrations_finish(&mut db);
}

#[test]
#[ignore = "takes minutes"]
fn ten_routers_over_2000_shards_work_on_default_settings() {
    let (_cluster, mut db) = ten_routers(Server::builder(), 2000);
    migrations_finish(&mut db);
}
