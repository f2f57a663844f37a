//! A server's answers to the coordinator. `cluster::rpc::calls` has the other side of each.

use pgrx::prelude::*;
use shardid_core::id::{self, Shard};
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;
use shardid_pg::context;
use shardid_pg::error::{Error, INVALID_ARGUMENT, WRONG_STATE, required};
use shardid_pg::extension::Extension;
use shardid_pg::list::List;
use shardid_pg::text::Text;

use super::arguments::{self, all_required, within};
use crate::catalog::{Config, Membership, Migration, Script, map};
use crate::cluster::moves::{dump, gate, target};
use crate::cluster::shards::{membership, minting};
use crate::cluster::{admin, migrations};
use crate::rights;

type Texts = Option<List<Text>>;

fn require_coordinators_rights() {
    rights::require_administrator("act for the coordinator");
    // The rest of what a coordinator sends is plain SQL, with its login's whole rights.
    Extension::find().refuse_superuser("act for the coordinator");
}

#[pg_extern(sql = false)]
fn node_identity() -> Text {
    Text(shardid_remote::identity::of_this_instance())
}

#[pg_extern(sql = false)]
fn node_greet(expected: Option<Text>) {
    membership::require_identity(&required(expected, "expected"));
}

#[pg_extern(sql = false)]
fn node_mint(shard: Option<i64>, expected: Option<Text>) -> i64 {
    membership::require_identity(&required(expected, "expected"));
    minting::for_coordinator(arguments::shard(shard))
}

#[pg_extern(sql = false)]
fn node_join(
    cluster: Option<Text>,
    server: Option<Text>,
    taken: Texts,
    epoch_ms: Option<i64>,
    shard_count: Option<i64>,
) {
    require_coordinators_rights();
    let wanted = Membership {
        cluster: required(cluster, "cluster").into(),
        server: ServerName::new(required(server, "server")),
    };
    let taken: Vec<_> = all_required(taken, "taken").into_iter().map(ServerName::new).collect();
    membership::join(&wanted, &taken, config(epoch_ms, shard_count));
}

#[pg_extern(sql = false)]
fn node_follow(
    epoch_ms: Option<i64>,
    shard_count: Option<i64>,
    shards: Option<List<i32>>,
    owners: Texts,
) {
    require_coordinators_rights();
    membership::take_config(config(epoch_ms, shard_count));
    membership::take_owners(all_required(shards, "shards"), all_required(owners, "owners"));
}

#[pg_extern(sql = false)]
fn node_create(
    shards: Option<List<i32>>,
    tick_of_zero: Option<i64>,
    names: Texts,
    scripts: Texts,
) -> i64 {
    require_coordinators_rights();
    let shards = shard_list(shards);
    let tick = tick_of_zero.map(|tick| within(tick, 0..=id::MAX_TICK, "tick"));
    admin::shards::create_here(&shards, tick, &history(names, scripts)) as i64
}

#[pg_extern(sql = false)]
fn node_migrate(
    version: Option<i32>,
    name: Option<Text>,
    script: Option<Text>,
    may_yield: Option<bool>,
    may_rewrite: Option<bool>,
) -> i64 {
    require_coordinators_rights();
    let (name, script) = (required(name, "name"), required(script, "script"));
    let apply = if may_yield == Some(true) {
        migrations::shard::offer_batch
    } else {
        migrations::shard::apply_batch
    };
    apply(required(version, "version"), &name, &script, may_rewrite == Some(true)) as i64
}

#[pg_extern(sql = false)]
fn node_run(
    shard: Option<i64>,
    name: Option<Text>,
    script: Option<Text>,
    may_rewrite: Option<bool>,
) {
    require_coordinators_rights();
    migrations::shard::run(
        arguments::shard(shard),
        &required(name, "name"),
        &required(script, "script"),
        may_rewrite == Some(true),
    );
}

#[pg_extern(sql = false)]
fn node_migrate_server(name: Option<Text>, script: Option<Text>) {
    require_coordinators_rights();
    let script = Script::received(&required(script, "script"));
    migrations::servers::run_here(&required(name, "name"), &script);
}

#[pg_extern(sql = false)]
fn node_settle() {
    require_coordinators_rights();
    migrations::shard::lock_versions();
}

#[pg_extern(sql = false)]
fn node_hold(shard: Option<i64>) {
    require_coordinators_rights();
    gate::hold(arguments::shard(shard));
}

#[pg_extern(sql = false)]
fn node_place(shard: Option<i64>, server: Option<Text>, state: Option<Text>) {
    require_coordinators_rights();
    let shard = arguments::shard(shard);
    gate::hold(shard);
    let server = ServerName::new(required(server, "server"));
    map::place(shard, &server, shard_state(&required(state, "state")));
}

/// Only a coordinator of release 0.1.0 asks this.
#[pg_extern(sql = false)]
fn node_receive() {
    Error::new(WRONG_STATE, "cannot take a shard from a coordinator that runs shardid 0.1.0")
        .hint("Install this server's release on the coordinator, and run there: ALTER EXTENSION shardid UPDATE;")
        .raise()
}

#[pg_extern(sql = false)]
fn node_dump(
    connection: Option<Text>,
    password: Option<Text>,
    shards: Option<List<i32>>,
    keys: Texts,
    gates: Texts,
) -> TableIterator<'static, (name!(tables, Text), name!(keys, Text), name!(rest, Text))> {
    context::hide_statement();
    require_coordinators_rights();
    let entries = |texts, name| all_required(texts, name).into_iter().map(String::from).collect();
    let request = dump::Request {
        connection: required(connection, "connection").into(),
        password: password.map(String::from),
        shards: shard_list(shards),
        keys: entries(keys, "keys"),
        gates: entries(gates, "gates"),
    };
    let dump::Script { tables, keys, rest } = dump::run(&request);
    TableIterator::once((Text(tables), Text(keys), Text(rest)))
}

#[pg_extern(sql = false)]
fn node_probe(connection: Option<Text>) -> Text {
    context::hide_statement();
    require_coordinators_rights();
    Text(target::probe(&required(connection, "connection")))
}

#[pg_extern(sql = false)]
fn node_subscribe(name: Option<Text>, connection: Option<Text>, as_owner: Option<bool>) {
    context::hide_statement();
    require_coordinators_rights();
    let (name, connection) = (required(name, "name"), required(connection, "connection"));
    target::subscribe(&name, &connection, as_owner == Some(true));
}

fn history(names: Texts, scripts: Texts) -> Vec<Migration> {
    let migration = |(version, (Text(name), Text(script)))| Migration {
        version,
        name,
        script: Script::received(&script),
        is_finished: true,
        rewrites: false,
    };
    let stored = all_required(names, "names").into_iter().zip(all_required(scripts, "scripts"));
    (1..).zip(stored).map(migration).collect()
}

fn shard_list(shards: Option<List<i32>>) -> Vec<Shard> {
    all_required(shards, "shards").into_iter().map(|it| arguments::shard(Some(it.into()))).collect()
}

fn config(epoch_ms: Option<i64>, shard_count: Option<i64>) -> Config {
    Config { epoch_ms: required(epoch_ms, "epoch"), shard_count }
}

fn shard_state(name: &str) -> ShardState {
    ShardState::parse(name).unwrap_or_else(|| {
        let known: Vec<&str> = ShardState::ALL.iter().map(|state| state.name()).collect();
        Error::new(INVALID_ARGUMENT, format!("\"{name}\" is not a state of a shard"))
            .hint(format!("Use one of: {}.", known.join(", ")))
            .raise()
    })
}
