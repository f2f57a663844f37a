//! A moving shard's row in each server's own map, which decides whether that server takes its writes.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;

use super::endpoints::Endpoint;
use super::group::Group;
use super::objects::Contents;
use super::sequences;
use super::waits::{self, Excludes};
use crate::cluster::rpc::{Connection, calls};

/// How the server's own map has the group's shards.
fn placements(server: &Connection, group: &Group) -> Vec<(Shard, ServerName, ShardState)> {
    let query = "SELECT shard, server, state FROM shardid.shard_map WHERE shard = ANY ($1)";
    server.rows(query, &[group.shards()[..].into()])
}

/// How many of the group's shards the server takes for its own.
pub fn shards_owned(server: &Connection, group: &Group) -> usize {
    placements(server, group).iter().filter(|(_, owner, _)| owner.is_local()).count()
}

pub fn is_owner(server: &Connection, group: &Group) -> bool {
    shards_owned(server, group) > 0
}

fn place(shard: Shard, state: ShardState) -> String {
    calls::place(shard, &ServerName::LOCAL, state).sql + ";"
}

/// Waits for the shards' writers and for the users of their sequences, and turns away all later ones.
pub fn put_up(source: &Endpoint, group: &Group, contents: &Contents) {
    let places: String =
        group.shards().into_iter().map(|shard| place(shard, ShardState::Handover)).collect();
    waits::run_locking(source, &contents.oids(), Excludes::Writers, &places);
    // In one transaction, the two would deadlock with whoever takes a value and then writes.
    sequences::stop(source, group, contents);
}

/// Lets the source take writes again, unless it has given the shards up.
pub fn lift(source: &Endpoint, group: &Group) {
    if is_owner(source, group) {
        open(source, group);
    }
}

/// Lets a server take the shards' writes. Those that it takes already are not held up.
pub fn open(server: &Endpoint, group: &Group) {
    let closed = placements(server, group)
        .into_iter()
        .filter(|(_, owner, state)| !owner.is_local() || *state != ShardState::Active);
    let places = closed.map(|(shard, ..)| place(shard, ShardState::Active));
    let statements: String = places.chain(sequences::release_statements(server, group)).collect();
    if !statements.is_empty() {
        server.run(&statements);
    }
}
