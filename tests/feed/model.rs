//! Random histories, checked against the plain join of ordinary tables that record the same calls.

use std::thread;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use shardid_harness::{Connection, Database};

use crate::fixture::{Feed, bare_database, feed, feed_on_own_server};

/// Small enough that a short history crosses every limit.
pub const TIGHT: &[&str] = &[
    "shardid_feed.celebrity_threshold = 3",
    "shardid_feed.inbox_size = 34",
    "shardid_feed.batch_size = 2",
];

pub fn create_model(db: &mut Connection) {
    db.run(
        "CREATE TABLE follows (follower bigint, followee bigint, PRIMARY KEY (follower, followee));
         CREATE TABLE posts (id bigint PRIMARY KEY, author bigint, body text)",
    );
}

/// Acts for the `actors` only, so that histories with different actors can run at once.
fn random_call(rng: &mut StdRng, actors: &[i64], users: &[i64]) -> String {
    let (user, other) = (*actors.choose(rng).unwrap(), *users.choose(rng).unwrap());
    let roll = rng.random_range(0..100);
    let own_post = format!(
        "(SELECT id FROM posts WHERE author = {user} ORDER BY id DESC OFFSET {} LIMIT 1)",
        roll % 5
    );
    match roll {
        0..12 if user != other => format!(
            "SELECT feed.follow({user}, {other});
             INSERT INTO follows VALUES ({user}, {other}) ON CONFLICT DO NOTHING"
        ),
        // The read makes a new inbox, which the posts that are still queued then reach.
        12..24 => format!(
            "SELECT feed.unfollow({user}, {other}); SELECT feed.timeline({user});
             DELETE FROM follows WHERE (follower, followee) = ({user}, {other})"
        ),
        24..64 => {
            format!("INSERT INTO posts SELECT feed.publish({user}, '{roll}'), {user}, '{roll}'")
        }
        64..68 => format!(
            "UPDATE posts SET body = body || '+' WHERE id = {own_post} RETURNING feed.edit(id, body)"
        ),
        68..74 => format!("DELETE FROM posts WHERE id = {own_post} RETURNING feed.remove(id)"),
        74..76 => format!("SET shardid_feed.celebrity_threshold = {}", rng.random_range(1..6)),
        76..77 => format!("SET shardid_feed.inbox_size = {}", rng.random_range(1..50)),
        77..82 => "CALL feed.fan_out()".into(),
        _ => format!("SELECT feed.timeline({other})"),
    }
}

pub fn play(db: &mut Connection, rng: &mut StdRng, users: &[i64], calls: usize) {
    for _ in 0..calls {
        db.run(&random_call(rng, users, users));
    }
}

#[track_caller]
pub fn assert_timelines_equal_the_join(db: &mut Connection, users: &[i64]) {
    let mut compared = 0;
    for user in users {
        let join = format!(
            "FROM follows JOIN posts ON author = followee WHERE follower = {user} ORDER BY id DESC"
        );
        let expected: Vec<i64> = db.column(&format!("SELECT id {join}"));
        assert_eq!(db.timeline(*user), expected, "user {user}");
        assert_eq!(
            db.text(&format!(
                "SELECT post_id, author_id, body FROM feed.timeline({user}, size => 200)"
            )),
            db.text(&format!("SELECT id, author, body {join} LIMIT 200"))
        );
        compared += expected.len();
    }
    assert!(compared > 0, "the history was empty");
}

pub fn check_rounds(db: &mut Connection, seed: u64, users: &[i64], rounds: usize) {
    let mut rng = StdRng::seed_from_u64(seed);
    for _ in 0..rounds {
        play(db, &mut rng, users, 120);
        db.fan_out();
        assert_eq!(db.backlog(), 0);
        assert_timelines_equal_the_join(db, users);
    }
}

pub const USERS: [i64; 9] = [0, 1, 2, 3, 4, 5, -1, i64::MAX, i64::MIN + 1];

#[test]
fn a_drained_timeline_equals_the_join() {
    let (_database, mut db) = feed(TIGHT);
    create_model(&mut db);
    check_rounds(&mut db, 1, &USERS, 12);
}

#[test]
fn so_it_does_for_users_whose_ids_were_minted() {
    let database = bare_database(TIGHT);
    let mut db = database.connect();
    db.run("CREATE SCHEMA \"Odd One\"; CREATE EXTENSION shardid SCHEMA \"Odd One\"; CREATE EXTENSION shardid_feed");
    db.run("SELECT shardid.create_shard(3), shardid.create_shard(700)");
    db.run("CALL feed.setup(' ID ')");
    db.run("SELECT shardid.create_shard(8191)");
    let users: Vec<i64> = db.column("SELECT \"Odd One\".next_ids(3, shard) FROM shardid.shard_map");
    create_model(&mut db);
    check_rounds(&mut db, 2, &users, 3);
    db.fails(&format!("SELECT feed.follow({}, 5 << 10)", users[0]), "42704").mentions("user 5120");
}

/// Three clients, each also a worker at times, race with two background workers.
pub fn check_concurrent_history(database: &Database, seed: u64, calls: usize) {
    let mut db = database.connect();
    db.run("SELECT feed.start_worker(), feed.start_worker()");
    thread::scope(|scope| {
        for (actors, seed) in USERS.chunks(3).zip(seed..) {
            scope.spawn(move || {
                let (mut db, mut rng) = (database.connect(), StdRng::seed_from_u64(seed));
                for _ in 0..calls {
                    db.run(&random_call(&mut rng, actors, &USERS));
                }
            });
        }
    });
    db.fan_out();
    assert_timelines_equal_the_join(&mut db, &USERS);
    db.run("SELECT feed.stop_worker()");
}

#[test]
fn so_it_does_when_clients_and_workers_race() {
    let (server, mut db) = feed_on_own_server(TIGHT);
    create_model(&mut db);
    for seed in [10, 20, 30] {
        check_concurrent_history(&server, seed, 150);
    }
    let miscounted = format!(
        "SELECT count(*) FROM {} WHERE followers <> (SELECT count(*) FROM follows WHERE followee = author_id)",
        crate::fixture::everywhere("feed_authors")
    );
    assert_eq!(db.text(&miscounted), "0");
}
