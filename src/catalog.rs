//! Reading the extension's own tables.
//!
//! Like PostgreSQL's catalogs they are read as last committed, whatever the isolation
//! level: a transaction with an old snapshot must not mint for a shard that has left.

use std::cell::Cell;
use std::ffi::CStr;

use pgrx::pg_sys::Oid;
use shardid_core::id::{DEFAULT_EPOCH_MS, Shard};

use crate::error::{Error, RETRY, UNKNOWN_OBJECT, WRONG_STATE};
use crate::pg::invalidation::{self, Generation};
use crate::pg::{self, BackendLocal, scan};
use crate::time;

pub const CONFIG: &CStr = c"config";
pub const SHARD_MAP: &CStr = c"shard_map";

/// The map's name for this database.
pub const LOCAL: &str = "local";

/// The states of a shard. It is minted for and written to only while it is active.
pub const ACTIVE: &str = "active";
pub const CREATING: &str = "creating";
pub const HANDOVER: &str = "handover";

/// A relation of schema `shardid`. A change to it will start a new generation of caches.
pub fn table(name: &CStr) -> Oid {
    let table = pg::relation::find(c"shardid", name).unwrap_or_else(|| {
        Error::new(WRONG_STATE, format!("relation shardid.{} is missing", name.to_string_lossy()))
            .hint("The extension's schema and tables must keep their names.")
            .raise()
    });
    invalidation::watch(table);
    table
}

#[derive(Clone, Copy)]
pub struct Config {
    pub epoch_ms: i64,
    pub shard_count: Option<i64>,
}

static CACHED_CONFIG: BackendLocal<Cell<Option<(Generation, Config)>>> =
    BackendLocal::new(Cell::new(None));

impl Config {
    /// Cached until the table's trigger announces a change.
    #[inline]
    pub fn cached() -> Self {
        match CACHED_CONFIG.get() {
            Some((generation, config)) if generation == invalidation::generation() => config,
            _ => Self::read(),
        }
    }

    #[inline(never)]
    pub fn read() -> Self {
        let generation = invalidation::generation();
        let stored = scan::all(table(CONFIG), |row| {
            (row.get("epoch").map(time::unix_ms), row.get::<i32>("shard_count").map(i64::from))
        });
        let (epoch_ms, shard_count) = stored.into_iter().next().unwrap_or_default();
        let config = Self { epoch_ms: epoch_ms.unwrap_or(DEFAULT_EPOCH_MS), shard_count };
        CACHED_CONFIG.set(Some((generation, config)));
        config
    }
}

/// A row of the shard map.
pub struct Placement {
    pub shard: Shard,
    pub server: String,
    pub state: String,
}

impl Placement {
    pub fn of(shard: Shard) -> Option<Self> {
        scan::by_key(table(SHARD_MAP), shard.number(), Self::from_row).flatten()
    }

    /// The whole map, in shard order.
    pub fn all() -> Vec<Self> {
        let mut map: Vec<Self> =
            scan::all(table(SHARD_MAP), Self::from_row).into_iter().flatten().collect();
        map.sort_by_key(|placement| placement.shard);
        map
    }

    pub fn is_local(&self) -> bool {
        self.server == LOCAL
    }

    pub fn is_active(&self) -> bool {
        self.state == ACTIVE
    }

    /// Whether this database may mint for the shard and write to it.
    pub fn is_served_here(&self) -> bool {
        self.is_local() && self.is_active()
    }

    fn from_row(row: &scan::Row) -> Option<Self> {
        Some(Self {
            shard: Shard::new(row.get::<i32>("shard")?.into())?,
            server: row.text("server")?,
            state: row.get("state")?,
        })
    }
}

pub fn handed_over(shard: Shard) -> Error {
    Error::new(RETRY, format!("shard {shard} is being handed over")).hint("Retry the transaction.")
}

pub fn unknown_shard(shard: Shard) -> Error {
    let hint = match Config::read().shard_count {
        Some(count) if i64::from(shard.number()) >= count => {
            format!("The shards are 0 to {}.", count - 1)
        }
        Some(count) => format!("Finish creating the shards: CALL shardid.create_shards({count});"),
        None => format!("Create it: SELECT shardid.create_shard({shard});"),
    };
    Error::new(UNKNOWN_OBJECT, format!("shard {shard} does not exist")).hint(hint)
}
