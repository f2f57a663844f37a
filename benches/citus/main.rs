//! Inserts through a Citus coordinator, and the time to distribute and migrate 2,000 shards.

use shardid_benches::inserts::{KEYS, one_row_rate};
use shardid_benches::{Target, interleaved, judge, seconds, server};
use shardid_harness::Citus;

const SHARDS: usize = 2000;

fn main() {
    if !Citus::is_installed() {
        return println!("Skipped citus: this PostgreSQL does not have Citus");
    }
    let cluster = Citus::unjoined(&Citus::builder(server()), 2);
    cluster.join();
    cluster.connect().run("CREATE EXTENSION shardid");
    one_row_inserts(&cluster);
    many_shards(&cluster);
}

fn one_row_inserts(cluster: &Citus) {
    let mut db = cluster.connect();
    // Waiting for the disk would hide any difference between the two.
    for node in cluster.nodes() {
        node.connect().run("ALTER SYSTEM SET synchronous_commit = off");
        node.connect().run("SELECT pg_reload_conf()");
    }
    let rates = interleaved(41, &KEYS, |key| {
        db.run("DROP TABLE IF EXISTS photos");
        db.run(&format!(
            "CREATE TABLE photos (id {key}, owner integer, PRIMARY KEY (owner, id));
             SELECT create_distributed_table('photos', 'owner')"
        ));
        let script = "\\set owner random(1, 100000)\nINSERT INTO photos (owner) VALUES (:owner)";
        one_row_rate(&cluster.coordinator, script, 2000)
    });
    println!("One-row inserts: bigserial {:.0} rows a second, next_id() {:.0}", rates[0], rates[1]);
    judge("next_id's rate over bigserial's", rates[1] / rates[0], Target::AtLeast(0.95));
    for node in cluster.nodes() {
        node.connect().run("ALTER SYSTEM RESET synchronous_commit");
        node.connect().run("SELECT pg_reload_conf()");
    }
}

fn many_shards(cluster: &Citus) {
    const PHOTOS: &str = "
        CREATE TABLE photos (id bigint PRIMARY KEY DEFAULT next_id(), caption text);
        INSERT INTO photos (caption) SELECT 'photo' FROM generate_series(1, 100)";
    let migrate =
        |name: &str, script: &str| format!("CALL shardid.migrate('{name}', $${script}$$)");
    let mut db = cluster.connect();
    println!("{SHARDS} shards, on a coordinator and two workers");
    for (work, sql) in [
        ("creating them", format!("CALL shardid.create_shards({SHARDS})")),
        ("a table of 100 rows in each", migrate("photos", PHOTOS)),
        ("distributing them", "CALL shardid.distribute_shards()".into()),
        ("a new column", migrate("score", "ALTER TABLE photos ADD score integer")),
        (
            "a new table",
            migrate("likes", "CREATE TABLE likes (id bigint PRIMARY KEY DEFAULT next_id())"),
        ),
        ("doctor()", "SELECT * FROM shardid.doctor()".into()),
    ] {
        println!("  {work}: {:.1} s", seconds(|| db.run(&sql)));
    }
    assert_eq!(
        db.text("SELECT count(*) FROM citus_tables WHERE table_name::text ~ '^shard_'"),
        (2 * SHARDS).to_string()
    );
}
