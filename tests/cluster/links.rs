//! What every connection to another server guarantees, whichever extension opened it.

use shardid_harness::{Cluster, Connection};

use crate::migrate;

/// Calls that wait on server `a` while its shard's objects are locked there.
const CALLS: [&str; 3] = [
    "SELECT next_id_for(0)",
    "SELECT feed.publish(0, 'hello')",
    "CALL shardid.migrate('more', 'ALTER TABLE feed_posts ADD note text')",
];

fn with_feed_on_a() -> (Cluster, Connection) {
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    db.run("CALL shardid.create_shards(1, '{a}')");
    db.run("CREATE EXTENSION shardid_feed");
    db.run("CALL feed.setup()");
    (cluster, db)
}

#[test]
fn timeouts_end_a_wait_on_both_servers() {
    let (cluster, mut db) = with_feed_on_a();
    let (mut blocker, mut a) = (cluster.data[0].connect(), cluster.data[0].connect());
    blocker.run("BEGIN; LOCK shard_0000.feed_posts; ALTER SEQUENCE shard_0000.id_seq CACHE 1");
    for (setting, sqlstate) in [("lock_timeout", "55P03"), ("statement_timeout", "57014")] {
        for call in CALLS {
            db.run(&format!("RESET ALL; SET {setting} = '300ms'"));
            db.fails(call, sqlstate);
            a.wait_until("SELECT NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted)");
        }
    }
    blocker.run("ROLLBACK");
    db.run("RESET ALL");
    CALLS.into_iter().for_each(|call| db.run(call));
    assert_eq!(a.text("SELECT count(*) FROM shard_0000.feed_posts"), "1");
}

#[test]
fn a_wait_for_a_frozen_server_ends() {
    let (cluster, mut db) = with_feed_on_a();
    db.run("ALTER SERVER a OPTIONS (SET connect_timeout '2')");
    let kept = &CALLS[..2];
    let (mut patient, mut cancelled) = (cluster.connect(), cluster.connect());
    let pid = cancelled.pid();
    for db in [&mut db, &mut patient, &mut cancelled] {
        kept.iter().for_each(|call| db.run(call));
    }
    let _frozen = cluster.data[0].freeze();
    patient.fails(kept[1], "08006").mentions("no answer");
    db.run("SET statement_timeout = '300ms'");
    kept.iter().for_each(|call| _ = db.fails(call, "57014"));
    db.run("RESET statement_timeout");
    std::thread::scope(|scope| {
        scope.spawn(|| cancelled.fails(CALLS[0], "57014"));
        db.wait_until(&format!("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE pid = {pid} AND state = 'active'"));
    });
    db.fails(&migrate("m", "SELECT 1"), "08001").mentions("timeout expired");
}

#[test]
fn the_feed_refuses_an_address_that_leads_to_another_database() {
    let (cluster, mut db) = with_feed_on_a();
    db.run(CALLS[1]);
    let mut stranger = cluster.data[0].sibling("stranger", "").connect();
    stranger.run("CREATE EXTENSION shardid_feed CASCADE");
    stranger.run("CALL shardid.create_shards(1)");
    stranger.run("CALL feed.setup()");
    db.run("ALTER SERVER a OPTIONS (SET dbname 'postgres_stranger')");
    db.fails(CALLS[1], "55000").mentions("another database");
    assert_eq!(stranger.text("SELECT count(*) FROM shard_0000.feed_posts"), "0");
}

#[test]
fn a_definers_link_is_not_left_to_its_caller() {
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    db.run("CALL shardid.create_shards(2, ARRAY['a'])");
    db.run(
        "CREATE ROLE app; CREATE FUNCTION mint() RETURNS bigint SECURITY DEFINER LANGUAGE sql AS 'SELECT next_id_for(1)'",
    );
    let mut app = cluster.connect();
    app.run("SET ROLE app; SELECT mint(); RESET ROLE");
    assert_eq!(app.text("SELECT dblink_get_connections() IS NULL"), "t");
    app.run("SELECT mint()");
    assert_eq!(app.text("SELECT dblink_get_connections() IS NULL"), "f");
}
