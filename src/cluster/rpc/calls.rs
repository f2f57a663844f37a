//! What the coordinator asks of a server. Call `name` here is function `shardid.node_name` there,
//! and `api::rpc` answers it. Each is safe to repeat.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;
use shardid_pg::spi::{array_literal, quote_literal};

use super::connection::Query;
use crate::catalog::{Config, Migration, Placement, ServerMigration};

fn call<R>(name: &str, arguments: &[String]) -> Query<R> {
    Query::new(format!("SELECT shardid.node_{name}({})", arguments.join(", ")))
}

fn nullable(number: Option<i64>) -> String {
    number.map_or("NULL".into(), |number| number.to_string())
}

fn names(history: &[Migration]) -> String {
    array_literal(history.iter().map(|it| &it.name), "text")
}

fn scripts(history: &[Migration]) -> String {
    array_literal(history.iter().map(|it| &it.script), "text")
}

/// What tells that running database from every other.
pub fn identity() -> Query<String> {
    call("identity", &[])
}

/// Makes it a data server. `taken` are the names of the cluster's other servers.
pub fn join(cluster: &str, server: &ServerName, taken: &[ServerName], config: Config) -> Query<()> {
    let (epoch, count) = (config.epoch_ms.to_string(), nullable(config.shard_count));
    let taken = array_literal(taken, "text");
    call("join", &[quote_literal(cluster), quote_literal(server), taken, epoch, count])
}

/// Tells it the epoch, the shard count and who owns the shards that it does not.
pub fn follow(config: Config, elsewhere: &[Placement]) -> Query<()> {
    let shards = array_literal(elsewhere.iter().map(|row| row.shard), "integer");
    let owners = array_literal(elsewhere.iter().map(|row| row.server.on_data_server()), "text");
    call("follow", &[config.epoch_ms.to_string(), nullable(config.shard_count), shards, owners])
}

/// Mints a row for each of `count` IDs, if it is the database whose identity is `expected`.
pub fn mint(shard: Shard, count: usize, expected: &str) -> Query<i64> {
    let once = call("mint", &[shard.to_string(), quote_literal(expected)]);
    match count {
        1 => once,
        _ => Query::new(format!("{} FROM pg_catalog.generate_series(1, {count})", once.sql)),
    }
}

/// Creates a batch of the first shards, and says how many of them now exist.
pub fn create(shards: &[Shard], tick_of_zero: Option<i64>, history: &[Migration]) -> Query<usize> {
    let shards = array_literal(shards, "integer");
    call("create", &[shards, nullable(tick_of_zero), names(history), scripts(history)])
}

/// Applies a script to a batch of its shards, and says to how many.
pub fn migrate(migration: &Migration, may_yield: bool, may_rewrite: bool) -> Query<usize> {
    let Migration { version, name, script, .. } = migration;
    let (name, script) = (quote_literal(name), quote_literal(script.to_string()));
    call(
        "migrate",
        &[version.to_string(), name, script, may_yield.to_string(), may_rewrite.to_string()],
    )
}

/// Runs a script of `migrate_servers`, unless it has run there.
pub fn migrate_server(migration: &ServerMigration) -> Query<()> {
    call(
        "migrate_server",
        &[quote_literal(&migration.name), quote_literal(migration.script.to_string())],
    )
}

/// Runs part of migration `name` in one shard.
pub fn run(shard: Shard, name: &str, sql: &str, may_rewrite: bool) -> Query<()> {
    call(
        "run",
        &[shard.to_string(), quote_literal(name), quote_literal(sql), may_rewrite.to_string()],
    )
}

/// Waits for any batch of a migration that is running there.
pub fn settle() -> Query<()> {
    call("settle", &[])
}

/// Runs its `pg_dump` on a moving group's schemas. `keys` and `gates` are entries of the archive.
pub fn dump(
    connection_string: &str,
    password: Option<&str>,
    shards: &[Shard],
    keys: &[String],
    gates: &[String],
) -> Query<(String, String, String)> {
    let arguments = [
        quote_literal(connection_string),
        password.map_or("NULL".into(), quote_literal),
        array_literal(shards, "integer"),
        array_literal(keys, "text"),
        array_literal(gates, "text"),
    ];
    Query::new(format!("SELECT * FROM shardid.node_dump({})", arguments.join(", ")))
}

/// The identity of the database that a connection string leads to from there.
pub fn probe(connection_string: &str) -> Query<String> {
    call("probe", &[quote_literal(connection_string)])
}

/// Creates a disabled subscription. `as_owner` is needed to write past forced row security.
pub fn subscribe(name: &str, connection_string: &str, as_owner: bool) -> Query<()> {
    call(
        "subscribe",
        &[quote_literal(name), quote_literal(connection_string), as_owner.to_string()],
    )
}

/// Waits for a moving shard's writers, and holds back others until the transaction ends.
pub fn hold(shard: Shard) -> Query<()> {
    call("hold", &[shard.to_string()])
}

/// Holds a moving shard's writers, and writes its row of that server's map.
pub fn place(shard: Shard, server: &ServerName, state: ShardState) -> Query<()> {
    call("place", &[shard.to_string(), quote_literal(server), quote_literal(state.name())])
}
