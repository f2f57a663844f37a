use pgrx::prelude::*;
use shardid_core::server::ServerName;
use shardid_pg::context;
use shardid_pg::error::required;
use shardid_pg::text::Text;

use crate::catalog::map;
use crate::cluster::migrations::{self, Version};
use crate::cluster::rpc::Connection;
use crate::cluster::step;
use crate::cluster::turn::{self, Mode};
use crate::rights;

#[pg_extern(sql = false)]
fn migrate_begin(name: Option<Text>, script: Option<Text>) -> bool {
    let can_commit = context::caller_can_commit();
    step::scope(|| migrations::begin(required(name, "name").trim(), script.as_deref(), can_commit))
}

#[pg_extern(sql = false)]
fn migrate_step(name: Option<Text>) -> bool {
    let can_commit = context::caller_can_commit();
    step::scope(|| migrations::step(required(name, "name").trim(), can_commit))
}

#[pg_extern(sql = false)]
fn amend_migration(name: Option<Text>, script: Option<Text>) {
    let (name, script) = (required(name, "name"), required(script, "script"));
    step::scope(|| migrations::correction::amend(name.trim(), &script));
}

#[pg_extern(sql = false)]
fn migrate_servers_begin(name: Option<Text>, script: Option<Text>) -> bool {
    let (name, can_commit) = (required(name, "name"), context::caller_can_commit());
    step::scope(|| migrations::servers::begin(name.trim(), script.as_deref(), can_commit))
}

#[pg_extern(sql = false)]
fn migrate_servers_finish(name: Option<Text>) {
    step::scope(|| migrations::servers::finish(required(name, "name").trim()));
}

#[pg_extern(sql = false)]
fn amend_server_migration(name: Option<Text>, script: Option<Text>) {
    let (name, script) = (required(name, "name"), required(script, "script"));
    step::scope(|| migrations::servers::amend(name.trim(), &script));
}

#[pg_extern(sql = false)]
fn ask_for_turn(shared: Option<bool>) -> bool {
    step::require_able("administer the cluster");
    let mode = if required(shared, "shared") { Mode::Shared } else { Mode::Exclusive };
    if context::caller_can_commit() {
        return turn::ask(mode);
    }
    turn::take(mode);
    true
}

#[pg_extern(sql = false)]
fn ask_versions()
-> TableIterator<'static, (name!(shard, i32), name!(server, Text), name!(version, i32))> {
    rights::require_administrator("read the shards' versions");
    step::require_coordinator("read the shards' versions");
    let ask = |server: ServerName| {
        let versions = Version::all_on(&Connection::to(&server));
        versions
            .into_iter()
            .map(move |it| (it.shard.number(), Text(server.to_string()), it.version))
    };
    TableIterator::new(step::scope(|| map::owners().into_iter().flat_map(ask).collect::<Vec<_>>()))
}
