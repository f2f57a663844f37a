//! Inboxes, batches and celebrities.

use crate::fixture::{Feed, builder, everywhere, feed, feed_on_own_server, set_up};

#[test]
fn an_inbox_keeps_the_newest_and_paging_goes_on_from_the_posts() {
    let (_database, mut db) = feed(&[]);
    db.subscribe(1, 2);
    // A whole number of folds, so that nothing waits to be trimmed.
    let posts = db.publish_many(2, 18 * 62);
    db.fan_out();
    assert_eq!(db.inbox(1), posts[..1000]);
    assert_eq!(db.timeline(1), posts);
}

#[test]
fn an_unread_inbox_is_dropped_and_rebuilt() {
    let server = builder(&[]).fake_clock().start();
    let mut db = server.connect();
    db.run("CALL shardid.create_shards(4)");
    set_up(&mut db);
    db.subscribe(1, 3);
    db.subscribe(2, 3);
    let first = db.publish(3);

    server.set_clock("+6d");
    db.fan_out();
    assert_eq!((db.inbox(1), db.timeline(2)), (vec![first], vec![first]));
    server.set_clock("+8d");
    let second = db.publish(3);
    db.fan_out();
    assert_eq!((db.inbox(1), db.inbox(2)), (vec![], vec![second, first]));
    assert_eq!(db.timeline(1), [second, first]);
    assert_eq!(db.inbox(1), [second, first]);
}

#[test]
fn a_celebrity_starts_above_ten_thousand_followers() {
    let (_database, mut db) = feed(&[]);
    // What the workers would make of these follows, less the time.
    db.run(
        "INSERT INTO shard_0000.feed_followers SELECT 0, generate_series(101, 10099), 0;
         INSERT INTO shard_0000.feed_authors VALUES (0, 9999)",
    );
    db.subscribe(20_001, 0);
    let delivered = db.publish(0);
    db.fan_out();
    assert_eq!(db.inbox(20_001), [delivered]);

    db.subscribe(20_002, 0);
    let merged = db.publish(0);
    assert_eq!(db.timeline(20_001), [merged, delivered], "no worker is needed");
    db.fan_out();
    assert_eq!(db.inbox(20_001), [delivered]);

    db.run("SELECT feed.unfollow(20002, 0)");
    db.fan_out();
    let delivered_again = db.publish(0);
    db.fan_out();
    assert_eq!(db.inbox(20_001), [delivered_again, delivered]);
    assert_eq!(db.timeline(20_001), [delivered_again, merged, delivered]);
}

#[test]
fn each_batch_is_a_transaction_and_a_repeated_one_doubles_nothing() {
    let (_database, mut db) = feed(&["shardid_feed.batch_size = 10"]);
    db.run("SELECT feed.follow(n, 0), feed.timeline(n) FROM generate_series(1, 25) AS n");
    db.fan_out();
    let post = db.publish(0);
    db.run("CREATE TABLE again AS TABLE shard_0000.feed_events");
    db.fan_out();
    let writers: Vec<_> = (0..4)
        .map(|shard| format!("SELECT xmin::text FROM shard_000{shard}.feed_inboxes"))
        .collect();
    let batches = format!(
        "SELECT count(*) FROM ({}) AS rows GROUP BY xmin ORDER BY 1",
        writers.join(" UNION ALL ")
    );
    assert_eq!(db.column::<i64>(&batches), [5, 10, 10]);

    db.run("INSERT INTO shard_0000.feed_events TABLE again");
    db.fan_out();
    let exact = format!(
        "SELECT count(*) FROM {} WHERE recent || older = '{{{post}}}'",
        everywhere("feed_inboxes")
    );
    assert_eq!(db.text(&exact), "25");
}

#[test]
fn a_standby_serves_both_kinds_of_page() {
    let (server, mut db) = feed_on_own_server(&[]);
    db.subscribe(1, 3);
    db.follow(2, 3);
    let posts = db.publish_many(3, 10);
    db.fan_out();
    let standby = server.standby("+0");
    standby.wait_until_caught_up_with(&server);
    let mut reader = standby.connect();
    for user in [1, 2] {
        assert_eq!(reader.timeline(user), posts);
        assert_eq!(
            reader.column::<i64>(&format!("SELECT post_id FROM feed.ranked({user})")),
            posts
        );
    }
    for write in ["SELECT feed.publish(1, '')", "CALL feed.fan_out()", "SELECT feed.start_worker()"]
    {
        reader.fails(write, "25006");
    }
}
