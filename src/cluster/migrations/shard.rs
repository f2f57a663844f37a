//! Running scripts in the shards of this database. A shard's version commits with its changes.

use std::time::Duration;

use shardid_core::id::Shard;

use super::{Migration, rewrites};
use crate::catalog;
use crate::cluster::patience::{self, Wait};
use crate::cluster::{batch, shards};
use crate::pg::failure::attempt;
use crate::pg::relation::{self, Lock};
use crate::pg::{clock, context};
use crate::spi;

/// Long enough for PostgreSQL to cancel an autovacuum that is in the way.
const LONGEST_WAIT: Wait = Wait(Duration::from_secs(2));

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
    let entering = entering(shard, &shards::extension_schema());
    let work = || {
        context::with_own_settings(|| {
            spi::run(&entering, &[]);
            spi::run(sql, &[]);
        });
    };
    attempt(|| if may_rewrite { work() } else { rewrites::forbidden(shard, work) })
        .unwrap_or_else(|failure| failure.about(&failed(name, shard)).raise());
}

pub fn failed(name: &str, shard: Shard) -> String {
    format!("migration \"{name}\" failed on shard {shard}")
}

/// Brings a new shard up to date.
pub fn replay(shard: Shard, history: &[Migration]) {
    for migration in history {
        run(shard, &migration.name, migration.for_new_shard(), true);
    }
    record(shard, history.len() as i32);
}

/// Like `apply_batch`, but gives way to traffic that it is deadlocked with, perhaps through
/// another server. A `lock_timeout` of the user's own is an error as usual.
pub fn offer_batch(version: i32, name: &str, script: &str, may_rewrite: bool) -> usize {
    if !spi::holds("SELECT current_setting('lock_timeout') = '0'", &[]) {
        return apply_batch(version, name, script, may_rewrite);
    }
    attempt(|| LONGEST_WAIT.limit(|| apply_batch(version, name, script, may_rewrite)))
        .unwrap_or_else(|failure| {
            if !patience::is_contention(&failure) {
                failure.raise();
            }
            clock::sleep(LONGEST_WAIT.0.as_micros() as i64);
            0
        })
}

/// Applies a script to a batch of the shards that are due for it, and says to how many.
pub fn apply_batch(version: i32, name: &str, script: &str, may_rewrite: bool) -> usize {
    lock_versions();
    spi::run("SELECT", &[]);
    let due = spi::select(
        "SELECT shard FROM shardid.local_versions WHERE version = $1 - 1 ORDER BY shard",
        &[version.into()],
        |row| Shard::new(row.get::<i32>("shard").into()),
    );
    batch::run(&due.into_iter().flatten().collect::<Vec<_>>(), |shard| {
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
