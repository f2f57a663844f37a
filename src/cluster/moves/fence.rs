//! A moving shard's row in each server's own map, which decides whether that server takes its writes.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;

use crate::cluster::lock_retry::LockTimeout;
use crate::cluster::rpc::{Connection, calls};

/// How the server's own map has the shard.
fn placement(server: &Connection, shard: Shard) -> Option<(ServerName, ShardState)> {
    server
        .rows("SELECT server, state FROM shardid.shard_map WHERE shard = $1", &[shard.into()])
        .pop()
}

pub fn is_owner(server: &Connection, shard: Shard) -> bool {
    placement(server, shard).is_some_and(|(owner, _)| owner.is_local())
}

/// Waits for the shard's writers, and turns away all later ones.
pub fn put_up(source: &Connection, shard: Shard, timeout: LockTimeout) {
    let place = calls::place(shard, &ServerName::LOCAL, ShardState::Handover);
    source.run(&format!("{}; {}", timeout.statement(), place.sql));
}

/// Lets the source take writes again, unless it has given the shard up.
pub fn lift(source: &Connection, shard: Shard) {
    if is_owner(source, shard) {
        open(source, shard);
    }
}

/// Lets a server take the shard's writes. Those that it takes already are not held up.
pub fn open(server: &Connection, shard: Shard) {
    if placement(server, shard).is_some_and(|it| it != (ServerName::LOCAL, ShardState::Active)) {
        server.call(&calls::place(shard, &ServerName::LOCAL, ShardState::Active));
    }
}
