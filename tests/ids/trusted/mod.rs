//! The extension in the hands of a database's owner, who is no superuser.

mod dumps;
mod limits;
mod odd_input;
mod owning;
mod planting;

use shardid_harness::{Connection, Database, TestDatabase};

/// A database that belongs to role `alice` and has no extension yet. Roles `bob` and `ops` exist too.
fn alices_database() -> TestDatabase {
    let database = TestDatabase::create_bare().with_roles();
    database.connect().run(&format!(
        r#"CREATE ROLE alice LOGIN; CREATE ROLE bob LOGIN; CREATE ROLE ops LOGIN;
           ALTER DATABASE "{}" OWNER TO alice"#,
        database.name
    ));
    database
}

fn installed_by_alice() -> (TestDatabase, Connection) {
    let database = alices_database();
    let mut alice = database.connect_as("alice");
    alice.run("CREATE EXTENSION shardid");
    (database, alice)
}

/// Stores something of every kind, with calls that every release has.
fn fill(db: &mut Connection) {
    for sql in [
        "SELECT shardid.set_epoch('2021-03-04 05:06Z'); SELECT next_id()",
        "SELECT shardid.create_public_id_key()",
        "CALL shardid.create_shards(4)",
        "CALL shardid.migrate('t', 'CREATE TABLE t (id bigint PRIMARY KEY DEFAULT next_id(), n integer)')",
        "INSERT INTO shard_0003.t (n) SELECT generate_series(1, 10)",
        "SELECT shardid.define_layout('mine', 41, 10, 12, '2020-01-01')",
        "CREATE SEQUENCE own; SELECT shardid.next_id_in('own', 'mine', 1)",
        "SELECT shardid.create_node_pool('web', 4); SELECT shardid.lease_node('web', 'one', '1 hour')",
        "SELECT setval('shard_0003.id_seq', id_floor(now() + '1 s') >> 13)",
    ] {
        db.run(sql);
    }
}

fn stored(database: &Database) -> String {
    database.connect().text(
        "SELECT id, id_time(id), shardid.public_id(id), n FROM shard_0003.t ORDER BY n;
         TABLE shardid.shard_map ORDER BY shard; TABLE shardid.layouts; TABLE shardid.sequence_layouts;
         SELECT version, name, script, finished, rewrites, stored_at FROM shardid.migrations;
         TABLE shardid.versions ORDER BY shard; TABLE shardid.node_leases;
         SELECT shard, last_id FROM shardid.status; SELECT last_value FROM shardid.id_seq",
    )
}
