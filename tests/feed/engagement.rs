use std::thread;

use shardid_harness::Connection;

use crate::fixture::{Feed, everywhere, feed};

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
