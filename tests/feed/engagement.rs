use std::thread;

use shardid_harness::{Connection, Failure, wait_until};

use crate::fixture::{Feed, everywhere, feed, pair};

fn counts(db: &mut Connection) -> String {
    db.text("SELECT likes, comments, shares FROM feed.timeline(1)")
}

#[test]
fn engagement_is_counted_and_goes_with_its_post() {
    let (_database, mut db) = feed(&[]);
    let post = db.publish(2);
    db.follow(1, 2);
    assert_eq!(
        (counts(&mut db), db.text(&format!("SELECT feed.comments({post})"))),
        ("0|0|0".into(), "".into())
    );
    assert_eq!(
        db.text(&format!("SELECT feed.like_post(n, {post}) FROM unnest('{{5,5,6}}'::int[]) AS n")),
        "t\nf\nt"
    );
    db.run(&format!("SELECT feed.share_post(5, {post})"));
    let comments: Vec<i64> = db.column(&format!(
        "SELECT feed.add_comment(n, {post}, 'by ' || n) FROM generate_series(5, 7) AS n"
    ));
    assert_eq!(counts(&mut db), "2|3|1");
    assert_eq!(
        db.text(&format!("SELECT feed.unlike_post(5, {post}), feed.unlike_post(5, {post})")),
        "t|f"
    );
    assert_eq!(counts(&mut db), "1|3|1");
    assert_eq!(
        db.text(&format!("SELECT user_id, body FROM feed.comments({post}, {})", comments[2])),
        "6|by 6\n5|by 5"
    );

    db.run(&format!("SELECT feed.remove({post})"));
    for table in ["feed_engagements", "feed_counts"] {
        assert_eq!(db.text(&format!("SELECT count(*) FROM {}", everywhere(table))), "0");
    }
}

#[test]
fn open_transactions_like_one_post_without_waiting() {
    let (database, mut db) = feed(&["lock_timeout = 1s"]);
    let post = db.publish(2);
    db.follow(1, 2);
    db.run(&format!("SELECT feed.like_post(100, {post})"));
    let mut likers: Vec<Connection> = (0..20).map(|_| database.connect()).collect();
    for (user, liker) in likers.iter_mut().enumerate() {
        liker.run(&format!("BEGIN; SELECT feed.like_post({user}, {post})"));
    }
    db.run(&format!("SELECT feed.edit({post}, 'edited'), feed.unlike_post(100, {post})"));
    for (user, liker) in likers.iter_mut().enumerate() {
        liker.run(if user < 15 { "COMMIT" } else { "ROLLBACK" });
    }
    assert_eq!(counts(&mut db), "15|0|0");
}

#[test]
fn racing_likes_count_once_for_each_user() {
    let (database, mut db) = feed(&[]);
    let post = db.publish(2);
    db.follow(1, 2);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mut db = database.connect();
                for user in 0..200 {
                    db.run(&format!("SELECT feed.like_post({user}, {post})"));
                }
            });
        }
    });
    assert_eq!(counts(&mut db), "200|0|0");
    assert!(
        db.value::<i64>("SELECT count(*) FROM shard_0002.feed_counts") < 20,
        "stripes are reused"
    );
}

/// The first call stops once it has written, until the second waits for it or has ended.
#[test]
fn a_removal_that_races_an_engagement_leaves_no_row() {
    let (cluster, mut db) = pair(2);
    for server in ["local", "a"] {
        let (author, mut there) = (db.user_on(server), cluster.server(server).connect());
        there.run(&format!(
            "SET search_path = shard_{author:04};
             CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS
             $$ BEGIN IF pg_try_advisory_xact_lock(1) THEN PERFORM pg_advisory_xact_lock(2); END IF; RETURN NULL; END $$;
             CREATE TRIGGER pause AFTER INSERT OR DELETE ON feed_engagements EXECUTE FUNCTION pause()"
        ));
        for (first, second, isolation, sqlstate) in [
            ("like_post(1, $)", "remove($)", "READ COMMITTED", None),
            ("add_comment(1, $, '')", "remove($)", "REPEATABLE READ", None),
            ("remove($)", "like_post(1, $)", "READ COMMITTED", Some("42704")),
            ("remove($)", "add_comment(1, $, '')", "READ COMMITTED", Some("42704")),
        ] {
            let post = db.publish(author).to_string();
            let run = |call: &str| {
                let call = call.replace('$', &post);
                let sql = format!("BEGIN ISOLATION LEVEL {isolation}; SELECT feed.{call}; COMMIT");
                cluster
                    .connect()
                    .client
                    .batch_execute(&sql)
                    .err()
                    .map(|it| Failure::from(it).sqlstate)
            };
            let waiting = |there: &mut Connection| {
                there.value::<i64>("SELECT count(*) FROM pg_locks WHERE NOT granted")
            };
            there.run("SELECT pg_advisory_lock(2)");
            let outcomes = thread::scope(|scope| {
                let first = scope.spawn(|| run(first));
                wait_until("the first has written", || waiting(&mut there) == 1);
                let second = scope.spawn(|| run(second));
                wait_until("the second has tried", || {
                    second.is_finished() || waiting(&mut there) == 2
                });
                there.run("SELECT pg_advisory_unlock(2)");
                [first, second].map(|call| call.join().unwrap())
            });
            let left = there
                .text("SELECT id FROM feed_engagements UNION ALL SELECT stripe FROM feed_counts");
            assert_eq!(
                (outcomes, &*left),
                ([None, sqlstate.map(String::from)], ""),
                "{second} on {server}"
            );
        }
    }
}
