//! A data server's side of belonging to a cluster.

use shardid_core::id::Shard;

use super::local::LocalShard;
use super::{servers, shards};
use crate::catalog::{self, ACTIVE, Config, Placement};
use crate::error::{Error, WRONG_STATE};
use crate::pg::relation::{self, Lock};
use crate::pg::scan;
use crate::pg::text::Text;
use crate::{spi, time};

/// What a data server's map calls the server that is `local` in the coordinator's.
pub const COORDINATOR: &str = "coordinator";

pub struct Membership {
    pub cluster: String,
    /// This database's name in the cluster.
    pub server: String,
}

impl Membership {
    pub fn read() -> Option<Self> {
        let read = |row: &scan::Row| {
            Some(Self { cluster: row.text("cluster")?, server: row.text("server")? })
        };
        scan::all(catalog::table(c"membership"), read).pop().flatten()
    }

    pub fn record(&self) {
        spi::run(
            "INSERT INTO shardid.membership (cluster, server) VALUES ($1, $2)
             ON CONFLICT (singleton) DO UPDATE SET cluster = $1, server = $2",
            &[self.cluster.as_str().into(), self.server.as_str().into()],
        );
    }

    /// How a server of the same cluster knows itself.
    pub fn label_of(&self, server: &str) -> String {
        format!("server \"{server}\" of cluster {}", self.cluster)
    }
}

/// Raises unless this database is the one that the caller meant to reach.
pub fn greet(expected: &str) {
    let label = Membership::read().map(|here| here.label_of(&here.server));
    if label.as_deref() != Some(expected) && servers::identity() != expected {
        Error::new(WRONG_STATE, "its address leads to another database")
            .detail(format!("That one is {}.", label.as_deref().unwrap_or("in no cluster")))
            .raise();
    }
}

/// Becomes a data server, and gives up the claim that every new database has on shard 0.
/// `taken` are the names of the cluster's other servers.
pub fn join(wanted: &Membership, taken: &[String], epoch_ms: i64, shard_count: Option<i64>) {
    let refuse = |reason: String| -> ! {
        Error::new(WRONG_STATE, format!("cannot join the cluster: {reason}"))
            .hint("Add a new database, in which nothing but CREATE EXTENSION shardid has run.")
            .raise()
    };
    shards::lock_map();
    match Membership::read() {
        Some(here) if here.server == COORDINATOR => refuse("it coordinates a cluster".into()),
        Some(here) if here.cluster == wanted.cluster && here.server == wanted.server => {}
        Some(here) if here.cluster == wanted.cluster && taken.contains(&here.server) => {
            refuse(format!("it is already in it, as server \"{}\"", here.server))
        }
        here => {
            let returns = here.is_some_and(|here| here.cluster == wanted.cluster);
            if let Some(own) = Placement::all().iter().find(|row| row.is_local()) {
                refuse(format!("it has shards of its own, such as shard {}", own.shard));
            }
            if !returns && shards::stop_built_in_generator().is_some() {
                refuse("it has minted IDs for shard 0".into());
            }
            spi::run("DELETE FROM shardid.shard_map", &[]);
            shards::place(Shard::ZERO, COORDINATOR, ACTIVE);
        }
    }
    wanted.record();
    agree(epoch_ms, shard_count);
}

/// Takes the cluster's epoch and shard count, unless shards here depend on others.
pub fn agree(epoch_ms: i64, shard_count: Option<i64>) {
    let here = Config::read();
    if (here.epoch_ms, here.shard_count) == (epoch_ms, shard_count) {
        return;
    }
    relation::lock(catalog::table(catalog::CONFIG), Lock::Exclusive);
    if !LocalShard::all().is_empty() {
        let describe = |epoch_ms, count: Option<i64>| {
            format!("epoch {} and shard count {}", time::describe(epoch_ms), count.unwrap_or(0))
        };
        Error::new(WRONG_STATE, format!("it has {}", describe(here.epoch_ms, here.shard_count)))
            .detail(format!("The coordinator has {}.", describe(epoch_ms, shard_count)))
            .raise();
    }
    spi::run(
        "INSERT INTO shardid.config (epoch, shard_count) VALUES ($1, $2)
         ON CONFLICT (singleton) DO UPDATE SET epoch = $1, shard_count = $2",
        &[time::timestamp(epoch_ms).into(), shard_count.into()],
    );
}

/// Notes who owns the shards that live elsewhere, so that a refusal can name the server.
/// It never changes what this database owns.
pub fn note_owners(shards: Vec<i32>, owners: Vec<Text>) {
    spi::run(
        "INSERT INTO shardid.shard_map AS known (shard, server)
         SELECT * FROM unnest($1, $2) AS told(shard, server) WHERE server <> 'local'
         ON CONFLICT (shard) DO UPDATE SET server = excluded.server
         WHERE known.server NOT IN ('local', excluded.server)",
        &[shards.into(), owners.into()],
    );
}
