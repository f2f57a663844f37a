//! The cost of publishing and of delivering.

use shardid_benches::{Target, interleaved, judge, seconds};
use shardid_harness::{Connection, Server};

use crate::graph::on_own_shards;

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
         FROM follows WHERE followee = {POPULAR} AND follower % 16 = {{shard}}"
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
