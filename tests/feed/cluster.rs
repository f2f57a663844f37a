//! The feed on a coordinator over several servers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use shardid_harness::{Failure, manual, wait_until};

use crate::fixture::{Feed, cluster};
use crate::model::{self, TIGHT, USERS};
use crate::timeline::assert_content_survives;

#[test]
fn timelines_equal_the_join_across_servers() {
    let (cluster, mut db) = cluster(TIGHT);
    model::create_model(&mut db);
    model::check_rounds(&mut db, 6, &USERS, 2);
    model::check_concurrent_history(&cluster.coordinator, 40, 80);

    let author = 600 + db.user_on("a");
    assert_content_survives(&mut db, author);
    let post = db.timeline(99)[0];
    db.run(&format!("SELECT feed.like_post(99, {post}), feed.share_post(2, {post})"));
    db.run(&format!("SELECT feed.add_comment(2, {post}, 'it''s')"));
    db.run(&format!("SELECT feed.like_post(3, {post}), feed.unlike_post(3, {post})"));
    assert_eq!(
        db.text("SELECT likes, comments, shares, score > 7 FROM feed.ranked(99)"),
        "1|1|1|t"
    );
    assert_eq!(db.text(&format!("SELECT body FROM feed.comments({post})")), "it's");
    db.fails(&format!("SELECT feed.remove({})", post + 1), "42704");

    db.fails(&format!("BEGIN READ ONLY; SELECT feed.publish({author}, '')"), "25006");
    db.fails("ROLLBACK; BEGIN; CALL feed.fan_out()", "25001");
}

#[test]
fn an_unreachable_server_delays_only_its_own_work() {
    let (mut cluster, mut db) = cluster(&[]);
    let [here, on_a, on_b] = ["local", "a", "b"].map(|server| db.user_on(server));
    db.subscribe(on_b, on_a);
    db.subscribe(here, on_a);
    db.subscribe(on_a, here);

    cluster.data[1].crash();
    let (delayed, unaffected) = (db.publish(on_a), db.publish(here));
    db.fails(&format!("SELECT feed.publish({on_b}, '')"), "08001").mentions("server \"b\"");
    db.fails("CALL feed.fan_out()", "08001").mentions("still queued");
    assert_eq!(db.timeline(on_a), [unaffected]);
    assert_eq!(db.text("SELECT server, events FROM feed.backlog"), "a|1\nb|\nlocal|0");

    db.run("SELECT feed.start_worker()");
    wait_until("the worker has failed once", || cluster.coordinator.log().contains("held up"));
    cluster.data[1].resume();
    db.wait_until("SELECT bool_and(events IS NOT DISTINCT FROM 0) FROM feed.backlog");
    assert_eq!((db.timeline(on_b), db.timeline(here)), (vec![delayed], vec![delayed]));

    cluster.data[0].crash_and_recover();
    assert_eq!(db.timeline(here), [delayed], "the first call after a restart works");
}

#[test]
fn a_remote_event_outlives_a_delivery_that_fails_to_commit() {
    let (_cluster, mut db) = cluster(&[]);
    let (reader, author) = (db.user_on("local"), db.user_on("a"));
    db.subscribe(reader, author);
    let post = db.publish(author);
    db.run(&format!(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused'; END $$;
         CREATE CONSTRAINT TRIGGER refuse AFTER UPDATE ON shard_{reader:04}.feed_inboxes
         INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()"
    ));
    db.fails("CALL feed.fan_out()", "P0001");
    db.run("DROP FUNCTION refuse CASCADE");
    db.fan_out();
    assert_eq!(db.timeline(reader), [post]);
}

#[test]
fn a_delivery_outlives_a_crash_of_a_server_that_commits_lazily() {
    let (mut cluster, mut db) = cluster(&["synchronous_commit = off", "wal_writer_delay = 10s"]);
    let [here, on_a, on_b] = ["local", "a", "b"].map(|server| db.user_on(server));
    db.subscribe(here, on_b);
    db.subscribe(on_a, on_b);
    for server in cluster.servers() {
        server.connect().run("CHECKPOINT");
    }
    let post = db.publish(on_b);
    db.fan_out();
    cluster.coordinator.crash_and_recover();
    cluster.data[0].crash_and_recover();
    let mut db = cluster.connect();
    db.fan_out();
    assert_eq!((db.timeline(here), db.timeline(on_a)), (vec![post], vec![post]));
}

#[test]
fn an_ordinary_role_reaches_other_servers_with_its_own_login() {
    let (cluster, mut db) = cluster(&[]);
    for server in cluster.servers() {
        server.connect().run("CREATE ROLE app LOGIN PASSWORD 'secret'");
    }
    for server in &cluster.data {
        let rules = "host all app 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust";
        std::fs::write(server.data_directory().join("pg_hba.conf"), rules).unwrap();
        server.connect().run("SELECT pg_reload_conf()");
        wait_until("app needs a password", || server.try_connect_as("app", "postgres").is_err());
    }
    let (reader, author) = (db.user_on("a"), db.user_on("b"));
    db.subscribe(reader, author);
    let read = format!("SELECT feed.timeline({reader})");

    db.run("SET ROLE app");
    db.fails(&read, "42704").mentions("user mapping");
    db.run("RESET ROLE; SELECT shardid.grant_access('app', 'secret'); SET ROLE app");
    db.fails(&read, "42501").mentions("permission denied for schema");
    let grants = manual::blocks("docs/feed.md", "sql").pop().unwrap();
    cluster.connect().run(&grants.replace("CREATE ROLE app LOGIN;", ""));
    let post = db.publish(author);
    db.fan_out();
    assert_eq!(db.timeline(reader), [post]);
}

/// The moment of a move when the map names a server that does not know yet that it is the owner.
#[test]
fn a_write_that_arrives_before_its_shard_is_told_to_retry() {
    let (cluster, mut db) = cluster(&[]);
    let author = db.user_on("a");
    let change = |to: &str| format!("UPDATE shardid.shard_map SET {to} WHERE shard = {author}");
    let publish = format!("SELECT feed.publish({author}, '')");
    cluster.server("a").connect().run(&change("server = 'b'"));
    db.fails(&publish, "55000").mentions("lives on server");
    db.run(&change("state = 'handover'"));
    db.fails(&publish, "40001").mentions("handed over");
}

#[test]
fn shards_move_under_a_running_feed() {
    let (cluster, mut db) = cluster(TIGHT);
    model::create_model(&mut db);
    model::check_rounds(&mut db, 7, &USERS, 1);
    let moves =
        [("local", "a"), ("a", "b"), ("b", "local")].map(|(from, to)| (db.user_on(from), to));
    db.run("SELECT feed.start_worker()");

    let moved = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut db = cluster.connect();
            for author in (0..6).cycle().take(6000).take_while(|_| !moved.load(Ordering::Relaxed)) {
                let publish = format!(
                    "INSERT INTO posts SELECT feed.publish({author}, 'moving'), {author}, 'moving'"
                );
                for call in [publish, format!("SELECT feed.timeline({author})")] {
                    if let Err(failure) = db.client.batch_execute(&call).map_err(Failure::from) {
                        assert_eq!(failure.sqlstate, "40001", "{}", failure.text);
                    }
                }
                db.run("SELECT pg_sleep(0.01)");
            }
        });
        for (shard, server) in moves {
            db.run(&format!("CALL shardid.move_shard({shard}, '{server}')"));
        }
        moved.store(true, Ordering::Relaxed);
    });
    db.fan_out();
    model::assert_timelines_equal_the_join(&mut db, &USERS);
    model::check_rounds(&mut db, 8, &USERS, 1);
}
