use std::thread;

use shardid_harness::{Cluster, Server, TestDatabase, manual};

use crate::FINDINGS;

fn pool(name: &str, size: i64, layout: &str, first: i64) -> String {
    format!(
        "SELECT shardid.create_node_pool('{name}', {size}, layout => '{layout}', first_node => {first})"
    )
}

fn lease(pool: &str) -> String {
    format!("SELECT node FROM shardid.lease_node('{pool}', 'host', '1 minute')")
}

fn mint(layout: &str, node: i64) -> String {
    format!("SELECT shardid.next_id_in('own', '{layout}', {node})")
}

#[test]
fn the_manuals_pool_shares_no_id_with_a_shard() {
    let database = TestDatabase::create().with_roles();
    manual::run_page(&database, "docs/leases.md");
    let mut db = database.connect();
    db.run("CALL shardid.create_shards(4)");
    let node: i32 = db.value(&lease("web"));
    let distinct = format!(
        "SELECT count(DISTINCT id) FROM next_ids(1000) AS ours,
         LATERAL (VALUES (ours), (make_id(id_time(ours), {node}, ours & 1023))) AS both_mint(id)"
    );
    assert_eq!(db.text(&distinct), "2000");
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn pools_and_shards_keep_off_each_other_whichever_comes_first() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.fails(&pool("web", 4, "default", 0), "55000")
        .mentions("shard 0")
        .mentions("first_node => 8188");
    db.run("SELECT shardid.create_shard(5)");
    db.fails(&pool("web", 4, "default", 2), "55000").mentions("shard 5");
    db.run(&pool("web", 2, " Default ", 10));
    db.run(&pool("WEB", 2, "default", 10));
    db.fails(&pool("web", 2, "default", 20), "42710").mentions("from 10");
    db.fails(&pool("web", 2, "twitter", 10), "42710");
    assert_eq!([db.text(&lease("web")), db.text(&lease("web"))], ["10", "11"]);

    db.fails("SELECT shardid.create_shard(11)", "55000").mentions("\"web\"");
    db.fails("CALL shardid.create_shards(11)", "55000").mentions("\"web\"");
    db.run("SELECT shardid.fix_shard_count(8)");
    db.fails(&pool("jobs", 1, "default", 7), "55000").mentions("0 to 7");
    db.fails(&pool("jobs", 3, "default", 8), "55000").mentions("\"web\"");
    db.run(&pool("jobs", 2, "default", 8));
    db.run("CALL shardid.create_shards(8)");
    assert_eq!(db.text(FINDINGS), "");

    let mut copy = database.restored_copy();
    copy.fails(&pool("more", 1, "default", 11), "55000");
    copy.run("UPDATE shardid.node_pools SET first_node = 6 WHERE name = 'jobs'");
    assert!(copy.text(FINDINGS).starts_with("error|node pool jobs|"));
}

#[test]
fn pools_fit_their_layout_and_do_not_overlap_in_it_under_any_name() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    for (size, first) in [(1025, 0), (2, 1023), (1, -1), (2, i64::MAX)] {
        db.fails(&pool("web", size, "twitter", first), "22003");
    }
    db.fails(&pool("web", 1, "none", 0), "42704");
    db.fails("SELECT shardid.create_node_pool('web', 1, first_node => 3)", "22023");
    db.run(&pool("web", 512, "twitter", 0));
    db.run(&pool("other", 512, "discord", 0));
    db.fails(&pool("jobs", 2, "twitter", 511), "55000");
    db.run(&pool("jobs", 512, "twitter", 512));
    db.fails(&pool("more", 1, "twitter", 0), "55000").mentions("smaller");

    db.run("SELECT shardid.define_layout('ours', time_bits, node_bits, sequence_bits, epoch) FROM shardid.layouts WHERE name = 'default'");
    db.fails(&pool("alias", 1, "ours", 0), "55000").mentions("shard 0");
}

#[test]
fn next_id_in_keeps_off_a_pool_even_in_an_open_transaction() {
    let database = TestDatabase::create();
    let (mut db, mut minter) = (database.connect(), database.connect());
    db.run("CREATE SEQUENCE own");
    minter.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {}", mint("default", 100)));
    db.run(&pool("web", 10, "default", 100));
    db.run(&pool("other", 10, "twitter", 110));
    minter.run(&mint("default", 110));
    minter.fails(&mint("DEFAULT", 109), "55000").mentions("\"web\"");
}

#[test]
fn of_two_at_once_the_later_waits_and_is_refused_despite_its_snapshot() {
    let web = pool("web", 4, "default", 4);
    let rivals = [
        "SELECT shardid.create_shard(5)",
        "CALL shardid.create_shards(5)",
        &pool("jobs", 4, "default", 7),
    ];
    for rival in rivals {
        for (first, second) in [(web.as_str(), rival), (rival, web.as_str())] {
            let database = TestDatabase::create();
            let (mut winner, mut loser) = (database.connect(), database.connect());
            loser.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
            winner.run(&format!("BEGIN; {first}"));
            thread::scope(|scope| {
                scope.spawn(|| loser.fails(second, "55000"));
                database.wait_until_blocked(1);
                winner.run("COMMIT");
            });
        }
    }
}

#[test]
fn a_reservation_holds_on_every_server() {
    let cluster = Cluster::unjoined(&Cluster::builder(Server::builder()), 2);
    cluster.add(0);
    let (mut db, mut a, mut b) =
        (cluster.connect(), cluster.data[0].connect(), cluster.data[1].connect());
    db.run("CALL shardid.create_shards(2, '{a}')");
    db.fails(&pool("web", 4, "default", 1), "55000");
    a.fails(&pool("web", 4, "default", 100), "55000").mentions("coordinator");
    db.run(&pool("web", 4, "default", 100));

    b.run(&pool("own", 4, "default", 100));
    let add = format!("SELECT shardid.add_server('b', '127.0.0.1', {})", cluster.data[1].port);
    db.fails(&add, "55000").mentions("\"own\"");
    b.run("DELETE FROM shardid.pool_nodes; DELETE FROM shardid.node_pools");
    db.run(&add);
    db.run(&add);
    for mut server in [a, b] {
        server.run("CREATE SEQUENCE own");
        server.fails(&mint("default", 103), "55000").mentions("web");
        server.run(&mint("default", 104));
        server.fails(&lease("web"), "42704");
    }
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn a_pool_of_the_first_release_keeps_working_and_is_warned_of() {
    let database = TestDatabase::create_bare();
    let mut db = database.connect();
    db.run("CREATE EXTENSION shardid VERSION '0.1.0-frozen'; CREATE SEQUENCE own");
    for (node, then) in [("0", "ALTER EXTENSION shardid UPDATE"), ("1", "")] {
        db.run("SELECT shardid.create_node_pool('web', 8, '90 minutes')");
        assert_eq!(db.text(&lease("web")), node);
        db.run(&format!("SELECT shardid.create_shard({node}); {}", mint("default", 3)));
        assert!(db.text(FINDINGS).starts_with("warning|node pool web|"));
        db.run(then);
    }
    let remedy = db.text("SELECT remedy FROM shardid.doctor()");
    db.run(&remedy);
    assert_eq!(db.text(FINDINGS), "");
    db.run("SELECT shardid.create_node_pool('web', 8, '90 minutes')");
    assert_eq!(db.text(&lease("web")), "2");
    db.fails(&pool("jobs", 1, "twitter", 7), "55000");
}

#[test]
fn a_lease_in_the_default_layout_fixes_the_epoch() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run(&pool("web", 2, "default", 10));
    db.run("SELECT shardid.set_epoch('2021-01-01Z')");
    db.run(&lease("web"));
    db.fails("SELECT shardid.set_epoch('2022-01-01Z')", "55000").mentions("\"web\" has leased");
}
