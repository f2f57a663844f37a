//! The cost of publishing and of delivering.

use shardid_benches::{Target, interleaved, judge, seconds};
use shardid_harness::{Connection, Server};

use crate::graph::{Feed, on_own_shards};

/// Users with about 90,000, 9,000 and 10 followers.
const FAMOUS: i64 = 0;
const POPULAR: i64 = 9;
const QUIET: i64 = 8992;

/// Each inbox is folded once in this many deliveries, so the rate includes that.
const POSTS_PER_FOLD: i64 = 62;

pub fn publishing(db: &mut Connection) {
    const POSTS: usize = 50;
    let publish = db.client.prepare("SELECT feed.publish($1, 'Hello')").expect("valid SQL");
    let times = interleaved(11, &[FAMOUS, QUIET], |author| {
        seconds(|| {
            (0..POSTS).for_each(|_| _ = db.client.execute(&publish, &[author]).expect("a post"))
        }) * 1000.0
            / POSTS as f64
    });
    for (author, time) in [FAMOUS, QUIET].iter().zip(&times) {
        let followers = db.text(&format!("SELECT count(*) FROM follows WHERE followee = {author}"));
        println!("  publishing with {followers} followers: {time:.3} ms");
    }
    judge("ratio", times[0] / times[1], Target::AtMost(1.5));
    db.run("CALL feed.fan_out()");
}

/// One worker delivers to followers who all have full inboxes.
pub fn delivering(servers: &[Server], db: &mut Connection) {
    let fill = format!(
        "TRUNCATE {{schema}}.feed_inboxes;
         INSERT INTO {{schema}}.feed_inboxes (user_id, complete_from, celebrities, older)
         SELECT follower, 0, '{{}}', ARRAY(SELECT id FROM {{schema}}.feed_posts ORDER BY id DESC LIMIT 1000)
         FROM follows WHERE followee = {POPULAR} AND follower % {{shards}} = {{shard}}"
    );
    servers.iter().for_each(|server| on_own_shards(&mut server.connect(), &fill));
    let inboxes: i64 =
        db.value(&format!("SELECT count(*) FROM follows WHERE followee = {POPULAR}"));
    let total =
        |sql: &str| servers.iter().map(|server| server.connect().value::<i64>(sql)).sum::<i64>();
    let bytes_per_inbox = || {
        total(
            "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relname = 'feed_inboxes'",
        ) / inboxes
    };
    let wal = || total("SELECT (pg_current_wal_lsn() - '0/0')::bigint");

    let fresh = bytes_per_inbox();
    let posts: Vec<i64> = db.column(&format!(
        "SELECT feed.publish({POPULAR}, 'Hello') FROM generate_series(1, {POSTS_PER_FOLD})"
    ));
    let (deliveries, wal_before) = (inboxes * POSTS_PER_FOLD, wal());
    let time = seconds(|| db.run("CALL feed.fan_out()"));
    println!(
        "  one worker: {:.0} deliveries a second, {} bytes of WAL each",
        deliveries as f64 / time,
        (wal() - wal_before) / deliveries
    );
    println!(
        "  a full inbox: {fresh} bytes, and {} with the dead rows of those deliveries",
        bytes_per_inbox()
    );

    let check = format!(
        "DO $$ BEGIN ASSERT (SELECT bool_and(older[:{POSTS_PER_FOLD}] @> ARRAY{posts:?})
                             FROM {{schema}}.feed_inboxes); END $$"
    );
    servers.iter().for_each(|server| on_own_shards(&mut server.connect(), &check));
}

/// An author outside the graph, and the 4,000 users after it.
const AUTHOR: i64 = 1_000_000;

/// Makes them its followers, each with an inbox.
pub fn add_audience(feed: &Feed) {
    let audience = format!("generate_series({AUTHOR} + 1, {AUTHOR} + 4000) AS follower");
    let theirs = format!("{audience} WHERE follower % {{shards}} = {{shard}}");
    let fill = format!(
        "INSERT INTO {{schema}}.feed_follows SELECT follower, {AUTHOR} FROM {theirs};
         INSERT INTO {{schema}}.feed_inboxes (user_id, complete_from, celebrities, older)
         SELECT follower, 0, '{{}}', '{{}}' FROM {theirs};
         INSERT INTO {{schema}}.feed_followers SELECT {AUTHOR}, follower, 0 FROM {audience}
         WHERE {AUTHOR} % {{shards}} = {{shard}}"
    );
    feed.servers.iter().for_each(|server| on_own_shards(&mut server.connect(), &fill));
}

/// From publishing until `fan_out` returns, on 200 shards and on 2,000.
pub fn one_post(feeds: &mut [Feed; 2]) {
    const ROUNDS: usize = 5;
    let times = interleaved(ROUNDS, &[0, 1], |index| {
        let db = &mut feeds[*index].db;
        1000.0
            * seconds(|| {
                db.run(&format!("SELECT feed.publish({AUTHOR}, 'Hello')"));
                db.run("CALL feed.fan_out()");
            })
    });
    for feed in feeds {
        let some = format!(
            "SELECT count(*) FROM generate_series(1, 4000, 41) AS n, feed.timeline({AUTHOR} + n)"
        );
        assert_eq!(feed.db.value::<i64>(&some), 98 * (ROUNDS as i64 + 1));
    }
    println!(
        "  one post to 4,000 followers: {:.0} ms, and {:.0} ms with 200 shards",
        times[1], times[0]
    );
    judge("ratio", times[1] / times[0], Target::AtMost(10.0));
}
