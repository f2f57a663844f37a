use std::collections::HashSet;
use std::thread;

use shardid_harness::{Connection, Database, Edition, TestDatabase, in_both_editions};

use crate::{database_with_shard_5, with_shard_5};

/// Runs `work` on several connections at once.
fn on_connections<T: Send>(
    database: &Database,
    count: usize,
    work: impl Fn(&mut Connection) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> =
            (0..count).map(|_| scope.spawn(|| work(&mut database.connect()))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

in_both_editions!(four_connections_mint_two_million_distinct_rising_ids);
fn four_connections_mint_two_million_distinct_rising_ids(edition: Edition) {
    let database = with_shard_5(edition);
    let minted: Vec<Vec<i64>> = on_connections(&database, 4, |db| {
        db.value("SELECT array_agg(next_id(5)) FROM generate_series(1, 500000)")
    });
    assert!(minted.iter().all(|ids| ids.is_sorted_by(|a, b| a < b)));
    assert_eq!(minted.iter().flatten().collect::<HashSet<_>>().len(), 2_000_000);
}

in_both_editions!(a_million_rows_in_one_statement_rise_on_their_shard);
fn a_million_rows_in_one_statement_rise_on_their_shard(edition: Edition) {
    let database = with_shard_5(edition);
    let mut db = database.connect();
    // Ahead of the clock, every counter fills and carries however slow the machine.
    db.run(&edition.push_ahead(5));
    db.run("CREATE TABLE t (id bigint DEFAULT shard_0005.next_id(), n integer); INSERT INTO t (n) SELECT generate_series(1, 1000000)");
    let summary = "SELECT count(*), bool_and(id > previous), bool_and(id_shard(id) = 5)
                   FROM (SELECT id, lag(id) OVER (ORDER BY n) AS previous FROM t) AS pairs";
    assert_eq!(db.text(summary), "1000000|t|t");
}

/// The lead in milliseconds as each connection finishes its share.
fn leads_after_burst(database: &Database, connections: usize, ids: usize) -> Vec<f64> {
    let burst = format!(
        "SELECT (extract(epoch FROM id_time(max(id)) - clock_timestamp()) * 1000)::float8
         FROM (SELECT next_ids({}, 5) AS id) AS burst",
        ids / connections
    );
    on_connections(database, connections, |db| db.value(&burst))
}

in_both_editions!(five_million_ids_end_within_max_lead);
fn five_million_ids_end_within_max_lead(edition: Edition) {
    for connections in [1, 4] {
        let leads = leads_after_burst(&with_shard_5(edition), connections, 5_000_000);
        assert!(leads.iter().all(|lead| *lead <= 1000.0), "{leads:?}");
    }
}

/// Only a release build on an idle machine outruns a shard's counter. Any outruns one of two bits.
#[test]
fn a_burst_that_outruns_its_counter_is_held_to_max_lead() {
    let database = TestDatabase::create();
    database
        .connect()
        .run("SELECT shardid.define_layout('tight', 41, 1, 2, '2024-01-01'); CREATE SEQUENCE s");
    for lead in ["0 ms", "20 ms"] {
        let burst = format!(
            "SET shardid.max_lead = '{lead}';
             SELECT bool_and((decode_id(shardid.next_id_in('s', 'tight', 0), 'tight')).created_at
                             <= clock_timestamp() + '{lead}')
             FROM generate_series(1, 1000)"
        );
        assert_eq!(on_connections(&database, 4, |db| db.text(&burst)), ["t"; 4], "{lead}");
    }
}

#[test]
fn a_burst_can_be_cancelled_and_so_can_a_wait() {
    let database = database_with_shard_5();
    let (mut minter, mut watcher) = (database.connect(), database.connect());
    let cancel =
        format!("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE pid = {}", minter.pid());
    // With one ID an hour, the second waits for the next hour.
    minter.run(
        "SELECT shardid.define_layout('hourly', 20, 1, 0, now(), '1 hour'); CREATE SEQUENCE s",
    );
    minter.run("SET statement_timeout = '2 min'");
    for (statement, is_under_way) in [
        (
            "SELECT count(*) FROM next_ids(10000000, 5)",
            "EXISTS (SELECT FROM shardid.status WHERE last_id > 0)",
        ),
        (
            "SELECT shardid.next_id_in('s', 'hourly', 0) FROM generate_series(1, 2)",
            "wait_event = 'Extension'",
        ),
    ] {
        thread::scope(|scope| {
            scope.spawn(|| minter.fails(statement, "57014").mentions("user request"));
            watcher.wait_until(&format!("{cancel} AND {is_under_way}"));
        });
    }
    minter.run("SELECT next_id(5)");
}
