//! Which server owns each shard.

use std::collections::BTreeMap;
use std::ffi::CStr;

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;
use shardid_pg::error::{Error, UNKNOWN_OBJECT, WRONG_STATE};
use shardid_pg::spi;

use super::citus;
use super::config::Config;
use super::tables::table;
use crate::pg::relation::{self, Lock};
use crate::pg::scan;

pub const SHARD_MAP: &CStr = c"shard_map";

/// A row of the map.
pub struct Placement {
    pub shard: Shard,
    pub server: ServerName,
    pub state: ShardState,
}

impl Placement {
    pub fn of(shard: Shard) -> Option<Self> {
        scan::by_key(table(SHARD_MAP), shard.number(), Self::from_row)
    }

    pub fn require(shard: Shard) -> Self {
        Self::of(shard).unwrap_or_else(|| unknown_shard(shard).raise())
    }

    /// The whole map, in shard order.
    pub fn all() -> Vec<Self> {
        let mut map = scan::all(table(SHARD_MAP), Self::from_row);
        map.sort_by_key(|placement| placement.shard);
        map
    }

    pub fn is_local(&self) -> bool {
        self.server.is_local()
    }

    pub fn is_active(&self) -> bool {
        self.state == ShardState::Active
    }

    pub fn is_created(&self) -> bool {
        self.state != ShardState::Creating
    }

    /// Whether this database may mint for the shard and write to it.
    pub fn is_served_here(&self) -> bool {
        self.is_local() && self.is_active()
    }

    fn from_row(row: &scan::Row) -> Self {
        let (shard, state) = (row.shard("shard"), row.text("state"));
        let state = ShardState::parse(&state)
            .unwrap_or_else(|| row.invalid(&format!("The state of shard {shard} is \"{state}\".")));
        Self { shard, server: ServerName::new(row.text("server")), state }
    }
}

/// Takes turns with other changes to the map, until the transaction ends.
pub fn lock() {
    relation::lock(table(SHARD_MAP), Lock::ShareRowExclusive);
}

/// Writes a shard's row.
pub fn place(shard: Shard, server: &ServerName, state: ShardState) {
    spi::run(
        "INSERT INTO shardid.shard_map (shard, server, state) VALUES ($1, $2, $3)
         ON CONFLICT (shard) DO UPDATE SET server = $2, state = $3",
        &[shard.number().into(), server.as_str().into(), state.name().into()],
    );
}

/// Each server that owns shards, and its shards.
pub fn shards_by_server() -> BTreeMap<ServerName, Vec<Shard>> {
    let mut shards: BTreeMap<ServerName, Vec<Shard>> = BTreeMap::new();
    for Placement { shard, server, .. } in Placement::all() {
        shards.entry(server).or_default().push(shard);
    }
    shards
}

/// The servers that own shards, with `local` first so that it works while the others do.
pub fn owners() -> Vec<ServerName> {
    let mut owners: Vec<ServerName> = shards_by_server().into_keys().collect();
    owners.sort_by_key(|name| !name.is_local());
    owners
}

pub fn unknown_shard(shard: Shard) -> Error {
    if citus::worker_numbers().contains(&shard) {
        return Error::new(WRONG_STATE, format!("{shard} is the number of a Citus worker, and no shard"))
            .hint("Only next_id() on that worker mints for it. To keep rows together, give them the same distribution column.");
    }
    let hint = match Config::read().shard_count {
        Some(count) if i64::from(shard.number()) >= count => {
            format!("The shards are 0 to {}.", count - 1)
        }
        Some(count) => format!("Finish creating the shards: CALL shardid.create_shards({count});"),
        None => format!("Create it: SELECT shardid.create_shard({shard});"),
    };
    Error::new(UNKNOWN_OBJECT, format!("shard {shard} does not exist")).hint(hint)
}
