//! What a connection keeps once it has read from most of the shards.

use std::thread;

use shardid_harness::Connection;

use crate::graph::{Feed, on_own_shards};

const READER: i64 = 2_000_000;

const PLANS: &str = "
    SELECT sum(total_bytes)::bigint / 1000000 FROM pg_backend_memory_contexts
    WHERE name IN ('SPI Plan', 'CachedPlanSource', 'CachedPlanQuery', 'CachedPlan')";

/// The private memory of the largest client's backend, in MB.
fn largest(db: &mut Connection) -> i64 {
    db.value(
        "SELECT max(substring(pg_read_file(format('/proc/%s/status', pid), 0, 10000, true)
                              FROM 'RssAnon:[^0-9]*([0-9]+)')::bigint) * 1024 / 1000000
         FROM pg_stat_activity WHERE backend_type = 'client backend'
           AND backend_start > (SELECT backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid())",
    )
}

/// Eight connections at once read four pages each, of a user who follows 3,000 and has no inbox.
pub fn of_wide_readers(feed: &Feed) {
    let follow = format!(
        "INSERT INTO {{schema}}.feed_follows SELECT {READER}, generate_series(0, 2999)
         WHERE {READER} % {{shards}} = {{shard}}"
    );
    feed.servers.iter().for_each(|server| on_own_shards(&mut server.connect(), &follow));
    let mut watchers: Vec<Connection> = feed.servers.iter().map(|it| it.connect()).collect();
    let mut readers: Vec<Connection> = (0..8).map(|_| feed.servers[0].connect()).collect();
    thread::scope(|scope| {
        for db in &mut readers {
            scope.spawn(|| {
                let deep = format!("timeline({READER}, id_floor(now() - interval '10 days'))");
                let (first, ranked) = (format!("timeline({READER})"), format!("ranked({READER})"));
                for page in [&first, &ranked, &deep, &first] {
                    assert_eq!(db.text(&format!("SELECT count(*) FROM feed.{page}")), "20");
                }
            });
        }
    });
    let megabytes: Vec<i64> = watchers.iter_mut().map(largest).collect();
    let plans: i64 = readers[0].value(PLANS);
    println!(
        "  a reader of 3,000 authors: {megabytes:?} MB on each server; {plans} MB of the first are plans"
    );
}
