//! `status`, `doctor` and `rebalance`.

use shardid_harness::{Cluster, Database, Edition, TestDatabase};

use crate::{Outcome, PROGRAM, on_terminal, shardid};

const PHOTOS: &str = "
    CALL shardid.migrate('photos', 'CREATE TABLE photos (id bigint PRIMARY KEY DEFAULT next_id(), caption text)')";

/// Each server and its number of shards.
fn shard_counts(database: &Database) -> String {
    let printed = shardid(database, &["status"]).succeeds();
    let servers = printed.lines().filter(|line| !line.starts_with("leftover"));
    servers.map(|line| line.split('\t').take(2).collect::<String>()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_cluster_is_shown_rebalanced_and_examined() {
    let mut cluster = Cluster::start(2);
    let (mut db, coordinator) = (cluster.connect(), Database::clone(&cluster.coordinator));
    db.run("CALL shardid.create_shards(4, '{a}')");
    db.run(PHOTOS);
    let bytes = db.text("SELECT sum(bytes) FROM shardid.shard_stats");
    assert_eq!(shardid(&coordinator, &["status"]).succeeds(), format!("a\t4\t{bytes}\nb\t0\t0\n"));
    assert_eq!(shardid(&coordinator, &["doctor"]).ends(0, "All is well").output, "");

    let answer =
        |words: &str| Outcome::of(coordinator.client(PROGRAM).arg("rebalance"), words.as_bytes());
    for refusal in ["", "no\n"] {
        assert!(answer(refusal).ends(1, "--yes").output.starts_with("a -> b: 2 shards ("));
    }
    assert_eq!(shard_counts(&coordinator), "a4 b0");
    let printed = answer(" Y\r\n").succeeds();
    assert!(
        printed.matches("moved from a to b").count() == 2 && printed.contains("Moved 2 shards"),
        "{printed}"
    );
    assert_eq!(shard_counts(&coordinator), "a2 b2");
    assert!(answer("").succeeds().contains("nothing to move"));

    let kept = db.text("SELECT min(shard) FROM shardid.shard_map WHERE server = 'a'");
    let fill =
        format!("INSERT INTO shard_000{kept}.photos (caption) SELECT generate_series(1, 5000)");
    cluster.data[0].connect().run(&fill);
    let drawn = on_terminal(&coordinator, "rebalance --balance Bytes --yes");
    assert!(
        drawn.contains("░") && drawn.contains("0/1") && drawn.contains("Moved 1 shard."),
        "{drawn}"
    );
    let drawn = on_terminal(&coordinator, "status");
    assert!(
        drawn.contains(&format!("3 {} ", "█".repeat(20))) && drawn.contains("drop_old_copies"),
        "{drawn}"
    );

    cluster.data[1].stop();
    assert!(shardid(&coordinator, &["doctor"]).ends(1, "").output.starts_with("error\t"));
    assert_eq!(shard_counts(&coordinator), "a1 b3");
    cluster.coordinator.stop();
    shardid(&coordinator, &["doctor"]).ends(2, "cannot connect to 127.0.0.1");
}

#[test]
fn the_plain_edition_has_a_status_and_says_what_it_lacks() {
    let database = TestDatabase::with(Edition::Plain);
    let mut db = database.connect();
    db.run("INSERT INTO shardid.shard_map (shard, server) VALUES (2, 'far')");
    db.run("CALL shardid.create_shards(3)");
    db.run(PHOTOS);
    let bytes = db.text("SELECT 2 * pg_total_relation_size('shard_0000.photos')");
    assert_eq!(
        shardid(&database, &["status"]).succeeds(),
        format!("local\t2\t{bytes}\nfar\t1\t\n")
    );
    shardid(&database, &["doctor"]).ends(1, "the plain edition has no doctor");
    shardid(&database, &["rebalance", "--yes"]).ends(1, "the plain edition has no moves");

    // The URL wins, and the variables give the rest.
    let empty = database.sibling("empty", "");
    let url = format!("postgres://127.0.0.1/{}", empty.name);
    shardid(&database, &["status", "--url", &url]).ends(1, "does not have shardid");
}
