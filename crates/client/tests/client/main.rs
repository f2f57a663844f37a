//! The client, on real servers.

mod citus;
mod failures;
mod minting;
mod processes;
mod routing;
mod settings;
mod vectors;

use std::sync::LazyLock;
use std::time::Duration;

use shardid_client::{Cluster, ClusterOptions, Error, Id, Result, Settings};
use shardid_harness::{Connection, Database};
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// The harness blocks, so tests do too. The limit only makes a test that hangs fail.
fn wait<T>(work: impl Future<Output = T>) -> T {
    let limited = async { tokio::time::timeout(Duration::from_secs(120), work).await };
    RUNTIME.block_on(limited).expect("it ends")
}

fn url(database: &Database) -> String {
    let user = database.client_config().get_user().unwrap().to_owned();
    format!("postgres://{user}@127.0.0.1:{}/{}", database.port, database.name)
}

fn settings(database: &Database) -> Settings {
    Settings::from_url(&url(database)).unwrap()
}

fn connect(database: &Database) -> Cluster {
    connect_with(database, ClusterOptions::default())
}

fn connect_with(database: &Database, options: ClusterOptions) -> Cluster {
    wait(Cluster::connect_with(&settings(database), options)).unwrap()
}

fn migrate(db: &mut Connection, name: &str, script: &str) {
    db.run(&format!("CALL shardid.migrate('{name}', $script${script}$script$)"));
}

/// `shards` are the arguments of `create_shards`.
fn with_photos(database: &Database, shards: &str) -> Connection {
    let mut db = database.connect();
    db.run(&format!("CALL shardid.create_shards({shards})"));
    migrate(
        &mut db,
        "photos",
        "CREATE TABLE photos (id bigint PRIMARY KEY DEFAULT next_id(), caption text)",
    );
    db
}

const POST: &str = "INSERT INTO photos (caption) VALUES ($1) RETURNING id";

fn post(cluster: &Cluster, shard: i32, caption: &str) -> Id {
    wait(cluster.shard(shard).query_one(POST, &[&caption])).unwrap().get(0)
}

fn caption(cluster: &Cluster, id: Id) -> Result<String> {
    let sql = "SELECT caption FROM photos WHERE id = $1";
    wait(cluster.shard_of(id).query_one(sql, &[&id])).map(|row| row.get(0))
}

#[track_caller]
fn refusal<T>(outcome: Result<T>, words: &str) -> Error {
    let Err(error) = outcome else { panic!("no error that says {words:?}") };
    assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
    error
}
