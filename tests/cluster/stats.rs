use shardid_harness::Cluster;

use crate::{PHOTOS, migrate};

#[test]
fn each_shard_is_measured_on_its_own_server() {
    let mut cluster = Cluster::start(1);
    let mut db = cluster.connect();
    assert_eq!(db.text("TABLE shardid.shard_stats"), "");
    db.run("CALL shardid.create_shards(3, '{local,a}')");
    assert_eq!(
        db.text("TABLE shardid.shard_stats"),
        "0|local|0|0|0|0\n1|a|0|0|0|0\n2|local|0|0|0|0"
    );
    db.run(&migrate(
        "photos",
        &format!(
            "{PHOTOS} PARTITION BY RANGE (id); CREATE TABLE recent PARTITION OF photos DEFAULT"
        ),
    ));

    // A backend reports its counts as it ends.
    let fill = |shard: usize, rows: usize| {
        format!(
            "INSERT INTO shard_000{shard}.photos (user_id) SELECT generate_series(1, {rows});
             DELETE FROM shard_000{shard}.photos WHERE user_id <= 10"
        )
    };
    cluster.server("a").connect().run(&fill(1, 1000));
    cluster.connect().run(&fill(2, 30));
    // A schema that is not the shard does not count.
    db.run("CREATE SCHEMA shard_0001; CREATE TABLE shard_0001.stray AS SELECT 1");
    db.wait_until(
        "SELECT string_agg(concat_ws(' ', rows, reads, writes), ', ' ORDER BY shard)
                = '0 0 0, 990 1000 1010, 20 30 40' FROM shardid.shard_stats",
    );
    let mut a = cluster.server("a").connect();
    assert_eq!(
        db.text("SELECT bytes FROM shardid.shard_stats WHERE shard = 1"),
        a.text("SELECT pg_total_relation_size('shard_0001.recent')")
    );

    a.fails("TABLE shardid.shard_stats", "55000").mentions("coordinator");
    cluster.coordinator.ordinary_role().fails("SELECT shardid.ask_shard_stats()", "42501");
    cluster.server_mut("a").crash();
    db.fails("TABLE shardid.shard_stats", "08001").mentions("server \"a\"");
}
