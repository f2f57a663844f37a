//! A copy of a coordinator does not so much as log in to a data server, until it takes over.

use shardid_harness::{Cluster, Database, Server};

use super::*;
use crate::{FINDINGS, migrate};

/// Shard 1 is on server `a`.
const WAYS_TO_A: [&str; 25] = [
    COUNT,
    "DELETE FROM sharded.photos",
    "DELETE FROM sharded.by_user WHERE user_id = 1 AND random() < 2",
    "INSERT INTO sharded.by_user VALUES (1, 1)",
    "TRUNCATE sharded.photos",
    "SELECT * FROM shardid.latest('sharded.photos', 1)",
    "TABLE sharded_parts.photos_0001",
    "INSERT INTO sharded_parts.photos_0001 VALUES (1, 1)",
    "UPDATE sharded_parts.photos_0001 SET caption = ''",
    "COPY sharded_parts.photos_0001 FROM '/dev/null'",
    "IMPORT FOREIGN SCHEMA shard_0001 FROM SERVER a INTO public",
    "SELECT next_id_for(1)",
    "SELECT shardid.locate(1 << 10)",
    "SELECT feed.publish(1, 'hello')",
    "SELECT * FROM feed.timeline(1)",
    "TABLE shardid.versions",
    "CALL shardid.migrate('drill', 'ALTER TABLE photos DROP caption')",
    "CALL shardid.create_router('photos', 'id', 'id', 'other')",
    "CALL shardid.drop_router('photos')",
    "CALL shardid.move_shard(1, 'local')",
    "CALL shardid.drain('a')",
    "CALL shardid.drop_old_copies()",
    "SELECT shardid.grant_access('postgres', 'secret')",
    "SELECT shardid.create_node_pool('web', 1, layout => 'default', first_node => 100)",
    "SELECT shardid.add_server('a')",
];

#[track_caller]
fn assert_is_shut_out(copy: &Database, a: &Server) {
    let before = logins(a);
    for way in WAYS_TO_A {
        copy.connect().fails(way, "55000").mentions("take_over");
    }
    let mut db = copy.connect();
    db.fails(
        &format!("SELECT shardid.add_server('a', '127.0.0.1', {}, 'postgres')", a.port),
        "55000",
    );
    db.run("ALTER SERVER a OPTIONS (ADD use_remote_estimate 'true'); ANALYZE sharded.photos");
    db.fails(&format!("EXPLAIN {COUNT}"), "55000");
    assert!(db.text(FINDINGS).contains("database|it is a copy of a coordinator"));
    assert_eq!(db.text("DELETE FROM sharded.by_user WHERE user_id = 2 RETURNING user_id"), "2");
    assert_eq!(logins(a), before);
}

#[test]
fn no_kind_of_copy_reaches_a_data_server() {
    let builder = Cluster::builder(Server::builder()).set("log_connections = on");
    let mut cluster = Cluster::unjoined(&builder, 1);
    cluster.add(0);
    let mut db = filled(&cluster, "local,a");
    db.run("CREATE EXTENSION shardid_feed");
    db.run("CALL feed.setup()");
    drop(db);
    let (original, a) = (&mut cluster.coordinator, &cluster.data[0]);
    let mut spare = builder.start_bare();

    assert_is_shut_out(&from_template(original, "clone"), a);
    assert_is_shut_out(&restored(original, original, "beside"), a);
    assert_is_shut_out(&restored(original, &spare, "elsewhere"), a);
    start_copy_of_files(original, &mut spare);
    assert_is_shut_out(&spare, a);
    start_base_backup(original, &mut spare);
    assert_is_shut_out(&spare, a);

    let another_spelling = format!("SELECT shardid.add_server('a', 'localhost', {})", a.port);
    spare.connect().fails(&another_spelling, "55000").mentions("a server of the original");
    let mut db = original.connect();
    assert_eq!(db.text(COUNT) + &db.text(FINDINGS), "8");
}

#[test]
fn a_take_over_follows_the_servers_and_shuts_out_the_old_coordinator() {
    let mut cluster = Cluster::start(2);
    let mut old = filled(&cluster, "local,a");
    let copy = restored(&cluster.coordinator, &cluster.coordinator, "copy");
    old.run("CALL shardid.move_shard(1, 'b')");
    old.run("CALL shardid.move_shard(2, 'b')");
    old.run(FILL);
    let mut new = copy.connect();
    new.fails(COUNT, "55000");
    new.fails("SELECT; CALL shardid.take_over()", "25001");
    new.run("CREATE ROLE app LOGIN");
    copy.connect_as("app").fails("CALL shardid.take_over()", "42501");
    cluster.data[0].connect().fails("CALL shardid.take_over()", "55000").mentions("data server");

    // Neither failure changes a server.
    cluster.data[1].stop();
    new.fails("CALL shardid.take_over()", "08001").mentions("server \"b\"");
    cluster.data[1].resume();
    let refusal = new.fails("CALL shardid.take_over()", "55000").mentions("serve shard 2");
    old.run("SELECT next_id_for(1), next_id_for(3)");

    new.run(refusal.text.split("run there: ").nth(1).unwrap().split_inclusive(';').next().unwrap());
    run_example(&copy, "docs/backups.md", 1, &[]);
    // Only the coordinator's own shard has lost what was written since the dump.
    assert_eq!(new.text(COUNT), "14");
    new.run(FILL);
    new.run(&migrate("new", "ALTER TABLE photos ADD note text"));
    assert_eq!(new.text(FINDINGS), "");

    let add = format!("SELECT shardid.add_server('a', '127.0.0.1', {})", cluster.data[0].port);
    let drop_column = migrate("old", "ALTER TABLE photos DROP caption");
    for call in ["SELECT next_id_for(3)", "CALL shardid.move_shard(3, 'b')", &add, &drop_column] {
        old.fails(call, "55000").mentions("has taken over");
    }
    assert!(old.text(FINDINGS).contains("has taken over"));
    assert_eq!(new.text("SELECT count(caption) FROM sharded.photos"), "22");

    old.run("CALL shardid.take_over()");
    old.run("SELECT next_id_for(3)");
    new.fails("SELECT next_id_for(3)", "55000").mentions("has taken over");
}

#[test]
fn a_server_that_leaves_goes_back_to_postgres_fdw() {
    const WRAPPER: &str = "SELECT foreign_data_wrapper_name FROM information_schema.foreign_servers WHERE foreign_server_name = 'mine'";
    let cluster = Cluster::unjoined(&Cluster::builder(Server::builder()), 1);
    let mut db = cluster.connect();
    db.run(&format!(
        "CREATE EXTENSION postgres_fdw;
         CREATE SERVER mine FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '{}', dbname 'postgres');
         CREATE USER MAPPING FOR postgres SERVER mine OPTIONS (user 'postgres'); SELECT shardid.add_server('mine');
         CREATE FOREIGN TABLE theirs (server text) SERVER mine OPTIONS (schema_name 'shardid', table_name 'membership')",
        cluster.data[0].port
    ));
    assert_eq!(db.text(WRAPPER), "postgres_fdw");
    filled(&cluster, "local,mine");
    assert_eq!(db.text(WRAPPER) + &db.text("TABLE theirs"), "shardidmine");
    db.fails("ALTER SERVER mine OPTIONS (ADD prot '1')", "HV00D");
    db.run("CALL shardid.drain('mine')");
    db.run("SELECT shardid.remove_server('mine'); DROP EXTENSION shardid CASCADE");
    assert_eq!(db.text(WRAPPER), "postgres_fdw");
}
