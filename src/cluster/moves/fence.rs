//! A moving shard's row in each server's own map, which decides whether that server takes its writes.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;
use shardid_pg::spi::array_literal;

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

/// Waits for the shards' writers and for the users of their sequences, and turns away all later ones.
pub fn put_up(source: &Endpoint, group: &Group, contents: &Contents) {
    let place = |shard| calls::place(shard, &ServerName::LOCAL, ShardState::Handover).sql + ";";
    let places: String = group.shards().into_iter().map(place).collect();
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

/// Lets a server take the shards' writes. No writer has to be waited for, so none is held up.
pub fn open(server: &Endpoint, group: &Group) {
    let is_open = |(_, owner, state): &(Shard, ServerName, ShardState)| {
        owner.is_local() && *state == ShardState::Active
    };
    let release = sequences::release_statements(server, group);
    if release.is_none() && placements(server, group).iter().all(is_open) {
        return;
    }
    let place = format!(
        "UPDATE shardid.shard_map SET server = '{}', state = '{}' WHERE shard = ANY ({})",
        ServerName::LOCAL,
        ShardState::Active,
        array_literal(group.shards(), "integer")
    );
    match release {
        Some(release) => {
            let relations = Contents::read(server, group).oids();
            waits::run_locking(server, &relations, Excludes::Writers, &(release + &place));
        }
        None => server.run(&place),
    }
}
