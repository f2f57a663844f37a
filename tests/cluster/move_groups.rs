//! `rebalance` and `drain` move many shards at a time.

use shardid_harness::Cluster;

use crate::{FINDINGS, assert_no_trace_of_a_move, drain_until, routed};

const GROUPS: &str =
    "SELECT count(*) FROM shardid.move_journal WHERE step = 'done' GROUP BY name ORDER BY min(id)";

#[test]
fn any_shard_of_a_group_resumes_or_aborts_all_of_it() {
    let cluster = Cluster::start(1);
    let mut db = routed(&cluster, 28, "local");
    db.run("INSERT INTO sharded.photos SELECT next_id_for(n), n FROM generate_series(1, 30) n");
    db.run(&drain_until("local", "verifying", false));
    db.run("CALL shardid.abort_move(7)");
    assert_eq!(db.text("SELECT step, count(*) FROM shardid.moves GROUP BY 1"), "aborted|25");
    assert_no_trace_of_a_move(&cluster);

    db.run(&drain_until("local", "copying", false));
    let connection = cluster.server("a").connect().text("SELECT subconninfo FROM pg_subscription");
    assert!(
        connection.contains("statement_timeout=0"),
        "the source's timeout would cancel a long copy"
    );
    db.run("CALL shardid.move_shard(7, 'a')");
    assert_eq!(db.text(GROUPS), "25");
    db.run("CALL shardid.drain('local')");
    assert_eq!(db.text(GROUPS), "25\n3");
    assert_eq!(db.text("SELECT count(*) FROM sharded.photos"), "30");
    assert_eq!(db.text("SELECT count(DISTINCT old_copy) FROM shardid.moves"), "28");
    db.run("CALL shardid.drop_old_copies()");
    assert_eq!(db.text("SELECT nspname FROM pg_namespace WHERE nspname ~ '^shard_'"), "");
    assert_no_trace_of_a_move(&cluster);
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn bytes_can_be_evened_out_instead_of_shards() {
    let cluster = Cluster::start(2);
    let mut db = routed(&cluster, 4, "a,b");
    let mut a = cluster.server("a").connect();
    for shard in [0, 2] {
        a.run(&format!(
            "INSERT INTO shard_000{shard}.photos (user_id) SELECT {shard} FROM generate_series(1, 20000); ANALYZE"
        ));
    }
    assert_eq!(db.text("SELECT * FROM shardid.rebalance_plan(' Shards ')"), "");
    db.fails("CALL shardid.rebalance('rows')", "22023").mentions("'bytes'");
    db.fails("CALL shardid.rebalance(NULL)", "22004");
    assert_eq!(db.text("SELECT source, target FROM shardid.rebalance_plan('bytes')"), "a|b");
    db.run("CALL shardid.rebalance(balance => 'BYTES')");
    assert_eq!(
        db.text("SELECT count(DISTINCT server) FROM shardid.shard_map WHERE shard IN (0, 2)"),
        "2"
    );
    assert_eq!(db.text("SELECT * FROM shardid.rebalance_plan('bytes')"), "");
}
