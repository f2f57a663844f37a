//! Running scripts in the shards of this database. A shard's version commits with its changes.

use std::time::Duration;

use pgrx::PgSqlErrorCode::ERRCODE_LOCK_NOT_AVAILABLE;
use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_pg::error::Error;
use shardid_pg::subtransaction::attempt;
use shardid_pg::{plan, spi, wait};

use super::runner::Runner;
use super::{hints, isolation, rewrites, settings, waits};
use crate::catalog::{self, Migration, Script};
use crate::citus::schemas;
use crate::cluster::batch;
use crate::cluster::lock_retry::LockTimeout;
use crate::cluster::rpc::Connection;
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

/// Runs part of migration `name`, as the coordinator sent it, with the shard first on the `search_path`.
pub fn run(shard: Shard, name: &str, script: &str, may_rewrite: bool) {
    let script = Script::received(script);
    settings::lent_to_workers(&script, || run_in(shard, name, &Runner::new(&script), may_rewrite));
}

fn run_in(shard: Shard, name: &str, script: &Runner, may_rewrite: bool) {
    let entering = entering(shard, &catalog::extension_schema());
    let work = || schemas::run_script(shard, || script.run(&shard.schema_name(), &entering));
    let outcome = script.attempt(&failed(name, shard), || {
        if may_rewrite { work() } else { rewrites::forbidden(shard, work) }
    });
    if let Err(error) = outcome {
        hints::explain(error, script.makes_an_extension()).raise();
    }
}

pub fn failed(name: &str, shard: Shard) -> String {
    format!("migration \"{name}\" failed on shard {shard}")
}

/// The stored scripts, by name, in the form that brings a new shard up to date.
pub struct Replay<'a>(Vec<(&'a str, Runner)>);

impl<'a> Replay<'a> {
    pub fn of(history: &'a [Migration]) -> Self {
        Self(
            history
                .iter()
                .map(|it| (it.name.as_str(), Runner::for_new_shard(&it.script)))
                .collect(),
        )
    }

    pub fn run_in(&self, shard: Shard) {
        for (name, script) in &self.0 {
            isolation::committing_enum_values(&shard.schema_name(), || {
                run_in(shard, name, script, true);
            });
        }
        record(shard, self.0.len() as i32);
    }
}

/// Like `apply_batch`, but gives way to traffic that it is deadlocked with, perhaps through
/// another server. A `lock_timeout` of the user's own is an error as usual.
pub fn offer_batch(version: i32, name: &str, script: &str, may_rewrite: bool) -> usize {
    briefly(|| run_batch(version, name, script, may_rewrite)).unwrap_or_else(|error| {
        if !error.is_lock_conflict() {
            error.raise();
        }
        wait::sleep(LOCK_TIMEOUT.0);
        0
    })
}

/// Applies a script to a batch of the shards that are due for it, and says to how many.
pub fn apply_batch(version: i32, name: &str, script: &str, may_rewrite: bool) -> usize {
    let work = || run_batch(version, name, script, may_rewrite);
    briefly(work).unwrap_or_else(|error| {
        if !error.is(ERRCODE_LOCK_NOT_AVAILABLE) {
            error.raise();
        }
        waits::name_holder(name, &ServerName::LOCAL, &Connection::InProcess, &due(version));
        work()
    })
}

/// Returns the error of `work` if it ran under our lock timeout, and raises it if under the user's.
fn briefly(work: impl FnOnce() -> usize) -> Result<usize, Error> {
    if shardid_pg::settings::get(c"lock_timeout") != "0" {
        return Ok(work());
    }
    attempt(|| LOCK_TIMEOUT.limit(work))
}

fn run_batch(version: i32, name: &str, script: &str, may_rewrite: bool) -> usize {
    lock_versions();
    spi::use_fresh_snapshots();
    let script = Script::received(script);
    let runner = Runner::new(&script);
    settings::lent_to_workers(&script, || {
        batch::run(&due(version), |shard| {
            // Written first, so that under an old snapshot it is this that fails.
            record(shard, version);
            run_in(shard, name, &runner, may_rewrite);
        })
    })
}

fn due(version: i32) -> Vec<Shard> {
    plan::query(
        "SELECT shard FROM shardid.local_versions WHERE version = $1 - 1 ORDER BY shard",
        &[i64::from(version).into()],
    )
}

fn record(shard: Shard, version: i32) {
    spi::run(
        "INSERT INTO shardid.shard_versions (shard, version) VALUES ($1, $2)
         ON CONFLICT (shard) DO UPDATE SET version = $2, parts = 0, in_doubt = false",
        &[shard.number().into(), version.into()],
    );
}
