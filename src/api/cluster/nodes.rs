//! What the coordinator asks of a server.

use pgrx::prelude::*;
use shardid_core::id::{self, Shard};

use super::all_required;
use crate::api::arguments::{self, required, within};
use crate::cluster::member::{self, Membership};
use crate::cluster::migrations::{self, Migration};
use crate::cluster::{minting, servers, spread};
use crate::pg::text::Text;
use crate::rights;

pub type Texts = Option<Vec<Option<Text>>>;

pub fn require_coordinators_rights() {
    rights::require_administrator("act for the coordinator");
}

#[pg_extern(sql = false)]
fn node_identity() -> Text {
    Text(servers::identity())
}

#[pg_extern(sql = false)]
fn node_greet(expected: Option<Text>) {
    member::greet(&required(expected, "expected"));
}

#[pg_extern(sql = false)]
fn node_mint(shard: Option<i64>, expected: Option<Text>) -> i64 {
    member::greet(&required(expected, "expected"));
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
        server: required(server, "server").into(),
    };
    let taken: Vec<String> = all_required(taken, "taken").into_iter().map(String::from).collect();
    member::join(&wanted, &taken, required(epoch_ms, "epoch"), shard_count);
}

#[pg_extern(sql = false)]
fn node_follow(
    epoch_ms: Option<i64>,
    shard_count: Option<i64>,
    shards: Option<Vec<Option<i32>>>,
    owners: Texts,
) {
    require_coordinators_rights();
    member::agree(required(epoch_ms, "epoch"), shard_count);
    member::note_owners(all_required(shards, "shards"), all_required(owners, "owners"));
}

#[pg_extern(sql = false)]
fn node_create(
    shards: Option<Vec<Option<i32>>>,
    tick_of_zero: Option<i64>,
    names: Texts,
    scripts: Texts,
) -> i64 {
    require_coordinators_rights();
    let shards: Vec<Shard> = all_required(shards, "shards")
        .into_iter()
        .map(|it| arguments::shard(Some(it.into())))
        .collect();
    let tick = tick_of_zero.map(|tick| within(tick, 0..=id::MAX_TICK, "tick"));
    spread::create_here(&shards, tick, &history(names, scripts)) as i64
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
fn node_settle() {
    require_coordinators_rights();
    migrations::shard::lock_versions();
}

pub fn history(names: Texts, scripts: Texts) -> Vec<Migration> {
    (1..)
        .zip(all_required(names, "names").into_iter().zip(all_required(scripts, "scripts")))
        .map(|(version, (name, script))| Migration::new(version, name.into(), script.into(), true))
        .collect()
}
