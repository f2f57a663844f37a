//! How far each shard has come through the stored scripts.

use shardid_core::id::Shard;

use crate::catalog::{Migration, map};
use crate::cluster::rpc::{Connection, calls};

pub struct Version {
    pub shard: Shard,
    pub version: i32,
    /// How much is done of the next script, if that runs in parts.
    pub parts: usize,
    /// The part after those was started, and its outcome is not recorded.
    pub in_doubt: bool,
}

impl Version {
    pub fn all_on(server: &Connection) -> Vec<Self> {
        const VERSIONS: &str = "
            SELECT shard, version, coalesce(parts, 0), in_doubt IS TRUE FROM shardid.local_versions ORDER BY shard";
        let read = |(shard, version, parts, in_doubt)| Self { shard, version, parts, in_doubt };
        server.rows(VERSIONS, &[]).into_iter().map(read).collect()
    }
}

/// A shard on which a migration has left a trace, beyond its first `parts`.
pub(super) fn first_reached(migration: &Migration, parts: usize) -> Option<Shard> {
    let reached = |it: &Version| {
        it.version >= migration.version
            || (it.version == migration.version - 1 && it.parts + usize::from(it.in_doubt) > parts)
    };
    map::owners().iter().find_map(|server| {
        let connection = Connection::to(server);
        connection.call(&calls::settle());
        Version::all_on(&connection).into_iter().find(reached).map(|it| it.shard)
    })
}
