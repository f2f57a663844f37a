use pgrx::prelude::*;

use crate::api::arguments::required;
use crate::cluster::migrations::{self, Version};
use crate::cluster::node::Node;
use crate::cluster::{link, servers, steps};
use crate::pg::context;
use crate::pg::text::Text;
use crate::rights;

#[pg_extern(sql = false)]
fn migrate_begin(name: Option<Text>, script: Option<Text>) -> bool {
    let can_commit = context::caller_can_commit();
    link::scope(|| migrations::begin(required(name, "name").trim(), script.as_deref(), can_commit))
}

#[pg_extern(sql = false)]
fn migrate_step(name: Option<Text>) -> bool {
    let can_commit = context::caller_can_commit();
    link::scope(|| migrations::step(required(name, "name").trim(), can_commit))
}

#[pg_extern(sql = false)]
fn amend_migration(name: Option<Text>, script: Option<Text>) {
    migrations::correction::amend(required(name, "name").trim(), &required(script, "script"));
}

#[pg_extern(sql = false)]
fn ask_versions()
-> TableIterator<'static, (name!(shard, i32), name!(server, Text), name!(version, i32))> {
    rights::require_administrator("read the shards' versions");
    steps::require_coordinator("read the shards' versions");
    let ask = |server: String| {
        let versions = Version::all_on(&Node::reach(&server));
        versions.into_iter().map(move |it| (it.shard.number(), Text(server.clone()), it.version))
    };
    TableIterator::new(link::scope(|| {
        servers::owners().into_iter().flat_map(ask).collect::<Vec<_>>()
    }))
}
