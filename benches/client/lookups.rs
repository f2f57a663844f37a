//! Lookups of random IDs, through `Cluster` and through the bare driver.

use std::sync::Arc;

use shardid_benches::{Target, interleaved, judge, seconds, server};
use shardid_client::tokio_postgres::{Client, Statement};
use shardid_client::{Cluster, ClusterOptions, Id};
use shardid_harness::{Citus, Connection, Database};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::settings;

const ROWS: usize = 128_000;
const ROUNDS: usize = 15;
const LOOKUPS: usize = 2400;
const LOOKUP: &str = "SELECT id, caption FROM photos WHERE id = $1";

#[derive(Clone)]
enum Way {
    Cluster(Cluster),
    /// A connection for each client, with a statement for each shard, or one for all.
    Driver(Arc<Vec<(Client, Vec<Statement>)>>),
}

impl Way {
    async fn cluster(database: &Database, prepared_statements: usize) -> Self {
        let options = ClusterOptions { prepared_statements, ..Default::default() };
        Self::Cluster(Cluster::connect_with(&settings(database), options).await.unwrap())
    }

    async fn driver(database: &Database, queries: &[String]) -> Self {
        let mut connections = Vec::new();
        for _ in 0..8 {
            let (client, mut statements) =
                (settings(database).connect(drop).await.unwrap(), Vec::new());
            for query in queries {
                statements.push(client.prepare(query).await.unwrap());
            }
            connections.push((client, statements));
        }
        Self::Driver(Arc::new(connections))
    }

    async fn look_up(&self, client: usize, id: Id) {
        let row = match self {
            Self::Cluster(cluster) => cluster.shard_of(id).query_one(LOOKUP, &[&id]).await.unwrap(),
            Self::Driver(connections) => {
                let (client, statements) = &connections[client];
                client
                    .query_one(&statements[id.shard() as usize % statements.len()], &[&id])
                    .await
                    .unwrap()
            }
        };
        assert_eq!(row.get::<_, Id>(0), id);
    }
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// The lookups a second of each way.
fn rates(runtime: &Runtime, ways: &[Way], ids: &Arc<[Id]>, clients: usize) -> Vec<f64> {
    let run = |way: &Way, count: usize| {
        let mut tasks = JoinSet::new();
        for client in 0..clients {
            let (way, ids) = (way.clone(), Arc::clone(ids));
            let work = async move {
                for _ in 0..count / clients {
                    way.look_up(client, ids[rand::random_range(0..ids.len())]).await;
                }
            };
            tasks.spawn_on(work, runtime.handle());
        }
        count as f64 / seconds(|| drop(runtime.block_on(tasks.join_all())))
    };
    // PostgreSQL plans a statement's first five runs, and each connection has one for each shard.
    let shards = ids.iter().map(|id| id.shard() as usize + 1).max().unwrap();
    ways.iter().for_each(|way| _ = run(way, 8 * shards * clients));
    interleaved(ROUNDS, ways, |way| run(way, LOOKUPS))
}

fn fill(db: &mut Connection, shards: usize) {
    db.run(&format!(
        "CALL shardid.migrate('photos', $$
             CREATE TABLE photos (id bigint PRIMARY KEY DEFAULT next_id(), caption text);
             INSERT INTO photos (caption) SELECT md5(n::text) FROM generate_series(1, {}) AS n;
             ANALYZE photos $$)",
        ROWS / shards
    ));
}

fn all_ids(runtime: &Runtime, database: &Database) -> Arc<[Id]> {
    let answers = runtime.block_on(async {
        Cluster::connect(&settings(database)).await?.query_all("SELECT id FROM photos", &[]).await
    });
    answers.unwrap().iter().flat_map(|(_, rows)| rows).map(|row| row.get(0)).collect()
}

pub fn beside_one_table(shards: usize) {
    let (servers, runtime) = (shardid_harness::Cluster::unjoined(&server(), 2), runtime());
    (0..2).for_each(|index| servers.add(index));
    let (mut db, coordinator) = (servers.connect(), &servers.coordinator);
    db.run(&format!("CALL shardid.create_shards({shards}, '{{a,b}}')"));
    fill(&mut db, shards);
    let ids = all_ids(&runtime, coordinator);
    db.run("CREATE TABLE photos (id bigint PRIMARY KEY, caption text)");
    let copy = "INSERT INTO photos SELECT id, md5(id::text) FROM unnest($1::bigint[]) AS id";
    db.client.execute(copy, &[&&ids[..]]).unwrap();
    servers.servers().for_each(|server| server.connect().run("VACUUM ANALYZE"));

    let capacity = ClusterOptions::default().prepared_statements;
    let ways = runtime.block_on(async {
        let few = Way::cluster(coordinator, shards / 8).await;
        [
            Way::driver(coordinator, &[LOOKUP.into()]).await,
            Way::cluster(coordinator, capacity).await,
            few,
        ]
    });
    for clients in [1, 8] {
        let rates = rates(&runtime, &ways, &ids, clients);
        println!(
            "Lookups by {clients} client(s): one table {:.0} a second, {shards} shards {:.0}",
            rates[0], rates[1]
        );
        let what = "Cluster's rate over one table's";
        match shards {
            64 => judge(what, rates[1] / rates[0], Target::AtLeast(0.7)),
            _ => println!("  {what}: {:.2}", rates[1] / rates[0]),
        }
        println!(
            "  with room for a quarter of its prepared statements: {:.2}",
            rates[2] / rates[0]
        );
    }
    for (way, capacity) in [(&ways[1], capacity), (&ways[2], shards / 8)] {
        let Way::Cluster(cluster) = way else { unreachable!() };
        const HELD: &str = "
            SELECT count(*), (SELECT sum(total_bytes)::float8 / 1e6 FROM pg_backend_memory_contexts WHERE name LIKE 'CachedPlan%')
            FROM pg_prepared_statements";
        let row = runtime.block_on(cluster.shard(0).query_one(HELD, &[])).unwrap();
        let (count, megabytes): (i64, f64) = (row.get(0), row.get(1));
        println!(
            "  a connection holds {count} statements of at most {capacity}, in {megabytes:.1} MB"
        );
    }
}

pub fn beside_citus() {
    const SHARDS: usize = 64;
    if !Citus::is_installed() {
        return println!("Skipped the lookups on Citus: this PostgreSQL does not have it");
    }
    let (citus, runtime) = (Citus::unjoined(&Citus::builder(server()), 2), runtime());
    citus.join();
    let (mut db, coordinator) = (citus.connect(), &citus.coordinator);
    db.run("CREATE EXTENSION shardid");
    db.run(&format!("CALL shardid.create_shards({SHARDS})"));
    fill(&mut db, SHARDS);
    db.run("CALL shardid.distribute_shards()");
    citus.nodes().for_each(|node| node.connect().run("VACUUM ANALYZE"));
    let ids = all_ids(&runtime, coordinator);

    let qualified =
        |shard| format!("SELECT id, caption FROM shard_{shard:04}.photos WHERE id = $1");
    let queries: Vec<String> = (0..SHARDS).map(qualified).collect();
    let ways = runtime.block_on(async {
        [Way::driver(coordinator, &queries).await, Way::cluster(coordinator, 1024).await]
    });
    for clients in [1, 8] {
        let rates = rates(&runtime, &ways, &ids, clients);
        println!(
            "Lookups by {clients} client(s) on Citus: its coordinator {:.0} a second, Cluster {:.0}",
            rates[0], rates[1]
        );
        judge("Cluster's rate over the coordinator's", rates[1] / rates[0], Target::AtLeast(2.0));
    }
}
