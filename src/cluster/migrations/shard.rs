//! Running scripts in the shards of this database. A shard's version commits with its changes.

use std::time::Duration;

use shardid_core::id::Shard;
use shardid_pg::subtransaction::{self, attempt};
use shardid_pg::{plan, spi, wait};

use super::{rewrites, script};
use crate::catalog::{self, Migration};
use crate::citus::schemas;
use crate::cluster::batch;
use crate::cluster::lock_retry::LockTimeout;
use crate::pg::relation::{self, Lock};

/// Long enough for PostgreSQL to cancel an autovacuum that is in the way.
const LOCK_TIMEOUT: LockTimeout = LockTimeout(Duration::from_secs(2));

/// Takes turns with a batch that a dead coordinator may have left running.
pub fn lock_versions() {
    relation::lock(catalog::table(c"shard_versions"), Lock::ShareRowExclusive);
}

/// The statements that put a connection inside a shard.
pub fn entering(shard: Shard, extension_schema: &str) -> String {
    format!(
        "SET search_path = {}, {extension_schema}, public; SET shardid.default_shard = {shard}",
        shard.schema_name()
    )
}

/// Runs SQL of migration `name` with the shard first on the `search_path`.
pub fn run(shard: Shard, name: &str, sql: &str, may_rewrite: bool) {
    let entering = entering(shard, &catalog::extension_schema());
    let work = || {
        schemas::run_script(shard, sql, |statements| {
            shardid_pg::settings::with(&[], || {
                spi::run(&entering, &[]);
                statements.iter().for_each(|sql| spi::run(sql, &[]));
            });
        });
    };
    subtransaction::about(&failed(name, shard), || {
        if may_rewrite { work() } else { rewrites::forbidden(shard, work) }
    });
}

pub fn failed(name: &str, shard: Shard) -> String {
    format!("migration \"{name}\" failed on shard {shard}")
}

/// The stored scripts, by name, in the form that brings a new shard up to date.
pub struct Replay<'a>(Vec<(&'a str, String)>);

impl<'a> Replay<'a> {
    pub fn of(history: &'a [Migration]) -> Self {
        Self(
            history
                .iter()
                .map(|it| (it.name.as_str(), script::for_new_shard(&it.script)))
                .collect(),
        )
    }

    pub fn run_in(&self, shard: Shard) {
        for (name, script) in &self.0 {
            run(shard, name, script, true);
        }
        record(shard, self.0.len() as i32);
    }
}

/// Like `apply_batch`, but gives way to traffic that it is deadlocked with, perhaps through
/// another server. A `lock_timeout` of the user's own is an error as usual.
pub fn offer_batch(version: i32, name: &str, script: &str, may_rewrite: bool) -> usize {
    if shardid_pg::settings::get(c"lock_timeout") != "0" {
        return apply_batch(version, name, script, may_rewrite);
    }
    attempt(|| LOCK_TIMEOUT.limit(|| apply_batch(version, name, script, may_rewrite)))
        .unwrap_or_else(|error| {
            if !error.is_lock_conflict() {
                error.raise();
            }
            wait::sleep(LOCK_TIMEOUT.0);
            0
        })
}

/// Applies a script to a batch of the shards that are due for it, and says to how many.
pub fn apply_batch(version: i32, name: &str, script: &str, may_rewrite: bool) -> usize {
    lock_versions();
    spi::use_fresh_snapshots();
    let due: Vec<Shard> = plan::query(
        "SELECT shard FROM shardid.local_versions WHERE version = $1 - 1 ORDER BY shard",
        &[i64::from(version).into()],
    );
    batch::run(&due, |shard| {
        // Written first, so that under an old snapshot it is this that fails.
        record(shard, version);
        run(shard, name, script, may_rewrite);
    })
}

fn record(shard: Shard, version: i32) {
    spi::run(
        "INSERT INTO shardid.shard_versions (shard, version) VALUES ($1, $2)
         ON CONFLICT (shard) DO UPDATE SET version = $2, parts = 0, in_doubt = false",
        &[shard.number().into(), version.into()],
    );
}
