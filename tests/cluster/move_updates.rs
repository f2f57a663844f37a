//! Moves in a cluster that is being updated from release 0.1.0.

use shardid_harness::{Cluster, Server};

use crate::{PHOTOS, assert_no_trace_of_a_move, migrate};

/// What that release has made by step `copying`. It built the target's copy from the migrations.
fn leave_unfinished(cluster: &Cluster, shard: usize) {
    let (schema, name) = (format!("shard_000{shard}"), format!("shardid_move_{shard}_0"));
    let (mut db, mut a) = (cluster.connect(), cluster.server("a").connect());
    let sentinel = format!("CREATE TABLE {schema}.{name} (beat bigint)");
    db.run(&format!(
        "CREATE TRIGGER shardid_row_gate BEFORE INSERT ON {schema}.photos FOR EACH ROW EXECUTE FUNCTION shardid.gate();
         {sentinel}; CREATE PUBLICATION {name} FOR TABLE {schema}.{name}, {schema}.photos;
         INSERT INTO shardid.move_journal (id, shard, source, target, step, name)
         VALUES ({shard} + 1, {shard}, 'local', 'a', 'copying', '{name}')"
    ));
    a.run(&format!(
        "CREATE SCHEMA {schema}; CREATE TABLE {schema}.photos (LIKE shardid.moves); {sentinel}"
    ));
    let source = format!("host=127.0.0.1 port={} user=postgres", cluster.coordinator.port);
    a.run(&format!(
        "CREATE SUBSCRIPTION {name} CONNECTION '{source}' PUBLICATION {name} WITH (enabled = false)"
    ));
}

#[test]
fn a_move_that_the_first_release_began_is_aborted_or_finished() {
    const UPDATE: &str = "ALTER EXTENSION shardid UPDATE";
    let cluster = Cluster::unjoined(&Cluster::builder(Server::builder()), 1);
    let (mut db, mut a) = (cluster.connect(), cluster.server("a").connect());
    for server in [&mut db, &mut a] {
        server.run("DROP EXTENSION shardid; CREATE EXTENSION shardid VERSION '0.1.0-frozen'");
    }
    cluster.add(0);
    db.run("CALL shardid.create_shards(2)");
    db.run(&migrate("photos", PHOTOS));
    db.run("INSERT INTO shard_0001.photos (user_id) VALUES (1)");
    db.fails("CALL shardid.move_shard(0, 'a')", "55000").mentions(UPDATE);
    db.run(
        "SELECT shardid.set_local_address('127.0.0.1', current_setting('port')::int, 'postgres')",
    );
    leave_unfinished(&cluster, 0);
    leave_unfinished(&cluster, 1);

    db.run("CALL shardid.abort_move(0)");
    db.fails("CALL shardid.move_shard(1, 'a')", "55000").mentions("\"local\" has shardid 0.1.0");
    db.run(UPDATE);
    db.fails("CALL shardid.move_shard(1, 'a')", "55000").mentions("\"a\" has shardid 0.1.0");
    a.run(UPDATE);
    a.fails("SELECT shardid.node_receive(1, '{}', '{}')", "55000").mentions("on the coordinator");
    db.run("CALL shardid.move_shard(1, 'a')");
    assert_eq!(a.text("SELECT user_id FROM shard_0001.photos"), "1");
    assert_no_trace_of_a_move(&cluster);
}
