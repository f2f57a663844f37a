//! The interleavings that could lose a post, each forced by holding a transaction open.

use std::thread;

use crate::fixture::{Feed, feed};

#[test]
fn a_post_that_commits_after_a_newer_one_is_delivered() {
    let (database, mut db) = feed(&[]);
    db.subscribe(1, 2);
    let mut slow = database.connect();
    slow.run("BEGIN");
    let older = slow.publish(2);
    let newer = db.publish(2);
    db.fan_out();
    assert_eq!(db.timeline(1), [newer]);
    slow.run("COMMIT");
    db.fan_out();
    assert_eq!(db.timeline(1), [newer, older]);
}

#[test]
fn an_inbox_gets_what_happened_while_it_was_being_built() {
    let (database, mut db) = feed(&["shardid_feed.celebrity_threshold = 1"]);
    db.run("SELECT feed.follow(1, 2), feed.follow(1, 3), feed.follow(1, 4)");
    let unfollowed = db.publish(4);
    db.fan_out();
    let mut reader = database.connect();
    reader.run("BEGIN");
    assert_eq!(reader.timeline(1), [unfollowed]);

    let missed = db.publish(2);
    db.run("SELECT feed.unfollow(1, 4), feed.follow(5, 3)");
    db.fan_out();
    assert_eq!(db.timeline(1), [missed], "a second reader does not wait for the first");
    reader.run("COMMIT");
    db.fan_out();
    let famous = db.publish(3);
    db.fan_out();
    assert_eq!(db.timeline(1), [famous, missed]);
}

#[test]
fn a_follow_gets_the_posts_delivered_before_its_mirror_existed() {
    let (database, mut db) = feed(&[]);
    let mut follower = database.connect();
    follower.run("BEGIN; SELECT feed.follow(1, 2)");
    assert_eq!(db.timeline(1), [0; 0]);
    let post = db.publish(2);
    db.fan_out();
    follower.run("COMMIT");
    db.fan_out();
    assert_eq!((db.timeline(1), db.inbox(1)), (vec![post], vec![post]));
}

#[test]
fn fanning_out_inside_a_transaction_holds_back_other_workers() {
    let (database, mut db) = feed(&[]);
    db.run("SELECT feed.timeline(1)");
    db.fan_out();
    let mut block = database.connect();
    block.run("BEGIN; SELECT feed.follow(1, 2), feed.timeline(1); CALL feed.fan_out()");
    let post = db.publish(2);
    let pid = db.pid();
    thread::scope(|scope| {
        scope.spawn(|| db.fan_out());
        database.connect().wait_until(&format!(
            "SELECT query LIKE 'CALL%' AND wait_event IN ('Extension', 'ClientRead') FROM pg_stat_activity WHERE pid = {pid}"
        ));
        block.run("COMMIT");
    });
    assert_eq!(db.timeline(1), [post]);
}

#[test]
fn workers_choose_their_own_isolation() {
    let (_database, mut db) = feed(&[]);
    db.run("SET default_transaction_isolation = 'serializable'");
    db.subscribe(1, 2);
    db.run(
        "CREATE FUNCTION check_isolation() RETURNS trigger LANGUAGE plpgsql AS
         $$ BEGIN ASSERT current_setting('transaction_isolation') = 'read committed'; RETURN NULL; END $$;
         CREATE TRIGGER check_isolation AFTER UPDATE ON shard_0001.feed_inboxes EXECUTE FUNCTION check_isolation()",
    );
    let post = db.publish(2);
    db.fails("BEGIN; CALL feed.fan_out()", "25001").mentions("on its own");
    db.run("ROLLBACK");
    db.fan_out();
    assert_eq!(db.timeline(1), [post]);
}

#[test]
fn a_locked_inbox_holds_up_neither_its_user_nor_other_posts() {
    let (database, mut db) = feed(&[]);
    db.subscribe(1, 2);
    db.subscribe(3, 4);
    let mut holder = database.connect();
    holder.run("BEGIN; SELECT FROM shard_0001.feed_inboxes FOR UPDATE");
    let (held, free) = (db.publish(2), db.publish(4));
    db.follow(1, 4);
    thread::scope(|scope| {
        scope.spawn(|| db.fan_out());
        database.connect().wait_until(&format!("SELECT post_id = {free} FROM feed.timeline(3)"));
        holder.run("COMMIT");
    });
    assert_eq!(db.timeline(1), [free, held]);
}
