use shardid_harness::{Cluster, Connection, TestDatabase};

/// The shards on which 600 IDs land. None may get under a third of its share.
#[track_caller]
fn shards_chosen(db: &mut Connection) -> Vec<i32> {
    let rows = db.rows(
        "SELECT id_shard(id), count(DISTINCT id) FROM (SELECT next_id_anywhere() AS id FROM generate_series(1, 600)) AS ids
         GROUP BY 1 ORDER BY 1",
    );
    let counts: Vec<i64> = rows.iter().map(|row| row.get(1)).collect();
    assert_eq!(counts.iter().sum::<i64>(), 600);
    assert!(counts.iter().all(|count| count * counts.len() as i64 > 200), "{counts:?}");
    rows.iter().map(|row| row.get(0)).collect()
}

fn beside(shard: i32) -> String {
    format!("SELECT id_shard(next_id_beside(make_id(now(), {shard}, 7)))")
}

#[test]
fn the_choice_follows_the_shards_that_exist() {
    let database = TestDatabase::create().with_roles();
    let (mut db, mut app) = (database.connect(), database.ordinary_role());
    assert_eq!(shards_chosen(&mut app), [0]);
    assert_eq!(app.text(&beside(0)), "0");
    app.fails(&beside(3), "42704").mentions("shard 3");
    app.fails("SELECT next_id_beside(NULL)", "22004");

    db.run("SELECT shardid.create_shard(3), shardid.create_shard(5)");
    assert_eq!(shards_chosen(&mut app), [3, 5]);
    db.run("CALL shardid.create_shards(6)");
    assert_eq!(shards_chosen(&mut app), [0, 1, 2, 3, 4, 5]);
    assert_eq!(app.text(&beside(3)), "3");
    assert_eq!(app.text("SELECT next_id_anywhere() = last_id()"), "t");
}

#[test]
fn new_connections_do_not_all_start_on_one_shard() {
    let database = TestDatabase::create();
    database.connect().run("CALL shardid.create_shards(16)");
    let first = |_| database.connect().value::<i32>("SELECT id_shard(next_id_anywhere())");
    let shards: Vec<i32> = (0..10).map(first).collect();
    assert!(shards.iter().any(|shard| *shard != shards[0]), "{shards:?}");
}

#[test]
fn both_reach_other_servers_and_a_handover_stops_only_its_own_shard() {
    let cluster = Cluster::start(1);
    let (mut db, mut a) = (cluster.connect(), cluster.server("a").connect());
    db.run("CALL shardid.create_shards(4, '{local,a}')");
    assert_eq!(shards_chosen(&mut db), [0, 1, 2, 3]);
    assert_eq!(db.text(&beside(1)), "1");
    assert_eq!(shards_chosen(&mut a), [1, 3]);
    a.fails(&beside(2), "55000");

    // A move's fence, which the coordinator's map does not show.
    a.run("UPDATE shardid.shard_map SET state = 'handover' WHERE shard = 1");
    assert_eq!(shards_chosen(&mut db), [0, 2, 3]);
    db.fails(&beside(1), "40001");
    a.run("UPDATE shardid.shard_map SET state = 'active' WHERE shard = 1");

    db.run("CALL shardid.move_shard(2, 'a')");
    assert_eq!(shards_chosen(&mut db), [0, 1, 2, 3]);
    assert_eq!(shards_chosen(&mut a), [1, 2, 3]);
    assert_eq!(db.text(&beside(2)), "2");
}
