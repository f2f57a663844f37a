//! Seeded traffic through routers, while shards move and migrations run. Each statement also runs
//! on an unsharded twin, in the same transaction, and must give the same rows or 40001.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use postgres::SimpleQueryMessage;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use shardid_harness::{Cluster, Connection, Failure, wait_until};

use crate::{FINDINGS, migrate};

const SHARDS: usize = 4;
const KEYS: usize = 8;
/// Each has rows of its own, so its results do not depend on the others' timing.
const CLIENTS: u64 = 2;
const MOST_TRANSACTIONS: usize = 20_000;

/// Each leaves the table with columns `k`, `client` and `n`, whatever ran before. `#` is a number of its own.
const SCRIPTS: [&str; 8] = [
    "ALTER TABLE items ADD extra_# int DEFAULT 1",
    "ALTER TABLE items ADD luck_# float8 DEFAULT random()",
    "ALTER TABLE items ALTER n TYPE bigint USING n + 0",
    "ALTER TABLE items DROP spare, ADD spare_# text; ALTER TABLE items ADD spare int DEFAULT 1",
    "CREATE TABLE copy (LIKE items INCLUDING ALL); INSERT INTO copy TABLE items;
     DROP TABLE items; ALTER TABLE copy RENAME TO items",
    "CREATE TABLE kept AS TABLE items; TRUNCATE items; INSERT INTO items TABLE kept; DROP TABLE kept",
    "ALTER TABLE items ADD m bigint; UPDATE items SET m = n; ALTER TABLE items DROP n; ALTER TABLE items RENAME m TO n",
    "ALTER TABLE items RENAME unused TO unused_#; ALTER TABLE items ADD unused int",
];
/// Once, as the table then has no such column.
const DROP: &str = "ALTER TABLE items DROP junk";

/// The rows in order, or how many were changed.
fn outcome(db: &mut Connection, sql: &str) -> Result<Vec<String>, Failure> {
    let line = |message: &SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
        SimpleQueryMessage::CommandComplete(count) => Some(format!("{count} rows")),
        _ => None,
    };
    Ok(db.client.simple_query(sql)?.iter().filter_map(line).collect())
}

fn statement(random: &mut StdRng, client: u64) -> impl Fn(&str) -> String + use<> {
    let (kind, k, n) =
        (random.random_range(0..7), random.random_range(0..KEYS), random.random_range(0..9));
    move |table| match kind {
        0 | 1 => format!("INSERT INTO {table} (k, client, n) VALUES ({k}, {client}, {n})"),
        2 => format!("UPDATE {table} SET n = n + 1 WHERE client = {client} AND k = {k}"),
        // The condition keeps postgres_fdw from sending the statement whole.
        3 => format!(
            "UPDATE {table} SET n = {n} WHERE client = {client} AND k = {k} AND random() < 1"
        ),
        4 => {
            format!("DELETE FROM {table} WHERE client = {client} AND k = {k} AND n > {n} AND n > 4")
        }
        5 => format!("SELECT n FROM {table} WHERE client = {client} AND k = {k} ORDER BY n"),
        _ => format!("SELECT (count(*), sum(n)) FROM {table} WHERE client = {client}"),
    }
}

fn transaction(db: &mut Connection, random: &mut StdRng, client: u64) -> Result<(), Failure> {
    outcome(db, "BEGIN")?;
    for _ in 0..random.random_range(1..4) {
        let is_undone = random.random_bool(0.4);
        if is_undone {
            outcome(db, "SAVEPOINT p")?;
        }
        let on = statement(random, client);
        let routed = outcome(db, &on("sharded.items"))?;
        assert_eq!(routed, outcome(db, &on("twin"))?, "{}", on("sharded.items"));
        if is_undone {
            // The pause gives a move or a migration its chance.
            outcome(db, "ROLLBACK TO p; SELECT pg_sleep(0.03)")?;
        }
    }
    outcome(db, "COMMIT").map(drop)
}

fn run(seed: u64, rounds: usize) {
    println!("SEED={seed}");
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    db.run(&format!("CALL shardid.create_shards({SHARDS}, '{{local,a}}')"));
    let columns = "k int, client int, n int, junk int DEFAULT 1, spare int, unused int";
    db.run(&migrate(
        "items",
        &format!("CREATE TABLE items (id bigint PRIMARY KEY DEFAULT next_id(), {columns})"),
    ));
    db.run("CALL shardid.create_router('items', 'k', 'key')");
    db.run(&format!(
        "CREATE TABLE twin AS SELECT k, client, 0 AS n
             FROM generate_series(0, {KEYS} - 1) k, generate_series(0, {CLIENTS} - 1) client;
         INSERT INTO sharded.items (k, client, n) TABLE twin"
    ));

    let mut random = StdRng::seed_from_u64(seed);
    let scripts = SCRIPTS.iter().cycle().take(rounds * SCRIPTS.len()).chain([&DROP]);
    let mut events: Vec<Option<&&str>> = scripts.map(Some).chain(vec![None; rounds * 4]).collect();
    events.shuffle(&mut random);
    let (is_over, commits) = (AtomicBool::new(false), AtomicUsize::new(0));
    let traffic = |client: u64| {
        let (mut db, mut random) =
            (cluster.connect(), StdRng::seed_from_u64(seed * CLIENTS + client));
        for _ in (0..MOST_TRANSACTIONS).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            match transaction(&mut db, &mut random, client) {
                Ok(()) => _ = commits.fetch_add(1, Ordering::Relaxed),
                Err(failure) if failure.sqlstate == "40001" => db.run("ROLLBACK"),
                Err(failure) => panic!("{failure:?}"),
            }
        }
    };
    let mut drive = |clients: &[thread::ScopedJoinHandle<()>]| {
        for (number, event) in events.iter().enumerate() {
            let call = match event {
                Some(script) => {
                    migrate(&number.to_string(), &script.replace('#', &number.to_string()))
                }
                None => {
                    let shard = random.random_range(0..SHARDS);
                    let owner = db.text(&format!(
                        "SELECT server FROM shardid.shard_map WHERE shard = {shard}"
                    ));
                    format!(
                        "CALL shardid.move_shard({shard}, '{}')",
                        if owner == "a" { "local" } else { "a" }
                    )
                }
            };
            println!("{call}");
            db.run(&call);
            let so_far = commits.load(Ordering::Relaxed);
            wait_until("the traffic goes on", || {
                commits.load(Ordering::Relaxed) > so_far + 3
                    || clients.iter().any(|it| it.is_finished())
            });
        }
    };
    thread::scope(|scope| {
        let clients: Vec<_> =
            (0..CLIENTS).map(|client| scope.spawn(move || traffic(client))).collect();
        // The traffic must stop even if this fails.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| drive(&clients)));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });

    let mut db = cluster.connect();
    let rows = |table: &str| format!("SELECT k, client, n FROM {table} ORDER BY 1, 2, 3");
    assert_eq!(db.text(&rows("sharded.items")), db.text(&rows("twin")));
    assert_eq!(
        db.text(&format!("SELECT bool_and(id_shard(id) = k % {SHARDS}) FROM sharded.items")),
        "t"
    );
    assert_eq!(db.text(FINDINGS), "");
}

fn seed() -> u64 {
    std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"))
}

#[test]
fn a_router_matches_its_twin_through_moves_and_migrations() {
    run(seed(), 1);
}

#[test]
#[ignore = "takes minutes"]
fn a_router_matches_its_twin_for_long() {
    run(seed() + 1, 8);
}
