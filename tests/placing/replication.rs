//! The manual's steps for logical replication, as they are written.

use shardid_harness::{Cluster, Server, manual, output_of};

use crate::{ARRANGEMENT, FINDINGS};

fn follow(which: &str, publisher: &Server, subscriber: &Server) {
    let blocks = manual::blocks("docs/operations.md", "sh");
    let steps =
        blocks.iter().find(|block| block.contains(which)).expect("the manual has the steps");
    let address = |server: &Server| {
        format!("host=127.0.0.1 port={} user=postgres dbname=postgres", server.port)
    };
    let path = format!("{}:/usr/bin:/bin", publisher.bindir().display());
    output_of(
        publisher
            .client("/bin/bash")
            .args(["-eo", "pipefail", "-c", steps])
            .env("PATH", path)
            .envs([("SOURCE", address(publisher)), ("TARGET", address(subscriber))]),
    );
}

fn publisher_and_subscriber() -> (Server, Server) {
    let builder = Cluster::builder(Server::builder());
    let (publisher, subscriber) = (builder.clone().start(), builder.start_bare());
    let mut db = publisher.connect();
    db.run("SELECT shardid.set_epoch('2021-03-04Z')");
    db.run("CALL shardid.create_shards(6)");
    db.run(
        "CALL shardid.migrate('likes', 'CREATE TABLE likes (id bigint PRIMARY KEY DEFAULT next_id())');
         SELECT shardid.define_layout('invoices', 34, 5, 14, '2020-01-02Z', '1 second');
         SELECT shardid.create_public_id_key(), shardid.create_node_pool('web', 2, '0', 'twitter');
         CREATE SEQUENCE tickets; SELECT shardid.next_id_in('tickets', 'invoices', 1);
         CREATE TABLE photos (id bigint PRIMARY KEY DEFAULT next_id(5)); INSERT INTO photos DEFAULT VALUES",
    );
    (publisher, subscriber)
}

fn replicate_and_switch(which: &str) {
    let (publisher, subscriber) = publisher_and_subscriber();
    follow(which, &publisher, &subscriber);
    let (mut source, mut target) = (publisher.connect(), subscriber.connect());
    target.wait_until("SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel");
    // Far enough ahead that the subscriber's clock alone would not put its IDs above this one.
    source.run(
        "SELECT setval('shard_0005.id_seq', id_floor(now() + '30 minutes') >> 13);
         SET shardid.max_lead = '1h'; INSERT INTO photos DEFAULT VALUES",
    );
    target.wait_until("SELECT count(*) = 2 FROM photos");
    let decoded = "SELECT id, id_time(id) FROM photos ORDER BY id";
    assert_eq!(target.text(decoded), source.text(decoded));
    assert_eq!(subscriber.connect().text(ARRANGEMENT), source.text(ARRANGEMENT));

    target.run("ALTER DATABASE postgres SET shardid.max_skew = '1h'; ALTER DATABASE postgres SET shardid.max_lead = '1h'");
    follow("DROP SUBSCRIPTION", &publisher, &subscriber);
    let mut target = subscriber.connect();
    assert_eq!(target.text("SELECT next_id(5) > max(id) FROM photos"), "t");
    assert_eq!(target.text(FINDINGS), "");
}

#[test]
fn all_tables_replicate() {
    replicate_and_switch("FOR ALL TABLES");
}

#[test]
fn chosen_tables_replicate() {
    replicate_and_switch("FOR TABLE photos");
}

#[test]
fn the_schema_is_copied() {
    let (original, copy) = publisher_and_subscriber();
    follow("setup_script", &original, &copy);
    assert_eq!(copy.connect().text(ARRANGEMENT), original.connect().text(ARRANGEMENT));
    assert_eq!(
        copy.connect().text("INSERT INTO shard_0003.likes DEFAULT VALUES RETURNING id_shard(id)"),
        "3"
    );
}
