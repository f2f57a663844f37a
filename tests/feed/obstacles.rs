//! What stands in the way of one delivery holds up no other.

use shardid_harness::{Cluster, Connection, wait_until};

use crate::fixture::{Feed, cluster, feed};

#[test]
fn a_role_with_no_grants_has_no_lock_that_stops_delivery() {
    let (database, mut db) = feed(&[]);
    let database = database.with_roles();
    db.run(
        "CREATE ROLE guest LOGIN;
         CREATE FUNCTION check_locks() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             ASSERT NOT EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory');
             RETURN NULL;
         END $$;
         CREATE TRIGGER check_locks AFTER DELETE ON shard_0001.feed_events EXECUTE FUNCTION check_locks()",
    );
    db.subscribe(1, 2);
    let post = db.publish(2);

    let mut guest = database.connect_as("guest");
    // The first is the key of the queue in 0.1.0.
    guest.run("SELECT pg_advisory_lock(1717921027, 0); BEGIN; SAVEPOINT s");
    guest.fails("CALL feed.fan_out()", "42501");
    db.run("SET statement_timeout = '1min'");
    db.fan_out();
    assert_eq!(db.timeline(1), [post]);
    let held = "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'object'";
    assert_eq!(db.text(held), "0");
}

/// An author on the coordinator, and a follower on each server. Every delivery rewrites an inbox.
fn followed_everywhere() -> (Cluster, Connection, i64, [i64; 3]) {
    let (cluster, mut db) = cluster(&["shardid_feed.inbox_size = 16"]);
    let followers = ["local", "a", "b"].map(|server| db.user_on(server));
    let author = 600 + followers[0];
    followers.iter().for_each(|follower| db.subscribe(*follower, author));
    db.run("ALTER SERVER b OPTIONS (SET connect_timeout '2')");
    db.run("SELECT feed.start_worker()");
    (cluster, db, author, followers)
}

fn wait_for_post(db: &mut Connection, post: i64, readers: &[i64]) {
    for reader in readers {
        db.wait_until(&format!("SELECT post_id = {post} FROM feed.timeline({reader}, NULL, 1)"));
    }
}

#[test]
fn a_locked_inbox_on_another_server_holds_up_no_other_server() {
    let (cluster, mut db, author, [here, on_a, on_b]) = followed_everywhere();
    let mut holder = cluster.server("b").connect();
    holder.run(&format!("BEGIN; SELECT FROM shard_{on_b:04}.feed_inboxes FOR UPDATE"));
    let posts = db.publish_many(author, 3);
    wait_for_post(&mut db, posts[0], &[here, on_a]);

    let version = format!("SELECT xmin FROM shard_{here:04}.feed_inboxes");
    let tries = || cluster.server("b").log().matches("lock timeout").count();
    let before = (db.text(&version), tries());
    wait_until("each post was tried twice more", || tries() >= before.1 + 6);
    assert_eq!(db.text(&version), before.0, "what has arrived is not sent again");

    holder.run("COMMIT");
    db.wait_until("SELECT sum(events) = 0 FROM feed.backlog");
    assert_eq!(db.timeline(on_b), posts);
}

#[test]
fn a_frozen_server_holds_up_neither_the_others_nor_stopping() {
    let (cluster, mut db, author, followers) = followed_everywhere();
    let first = db.publish(author);
    wait_for_post(&mut db, first, &followers);

    let frozen = cluster.server("b").freeze();
    let second = db.publish(author);
    wait_for_post(&mut db, second, &followers[..2]);
    assert_eq!(db.text("SET statement_timeout = '1min'; SELECT feed.stop_worker()"), "1");

    drop(frozen);
    db.fan_out();
    assert_eq!(db.timeline(followers[2]), [second, first]);
}
