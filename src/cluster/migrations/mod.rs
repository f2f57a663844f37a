//! `migrate`: the coordinator stores each script, and sees it applied to every shard.

mod concurrent;
pub mod correction;
mod progress;
mod rewrites;
mod script;
pub mod shard;

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi;

use super::routers::{following, route_check};
use super::rpc::foreign::{self, Login};
use super::rpc::{self, Connection, calls};
use super::step;
use crate::catalog::{Migration, Move, Placement, Router, map};

pub use self::progress::Version;

/// Stores the script, or its correction. With none, the stored one is meant. Says whether to go on.
pub fn begin(name: &str, script: Option<&str>, can_commit: bool) -> bool {
    let action = format!("run migration \"{name}\"");
    step::begin(&action);
    let stored = Migration::named(name);
    let Some(script) = script.or(stored.as_ref().map(|it| it.script.as_str())) else {
        Migration::unknown(name).raise()
    };
    let is_unchanged = stored.as_ref().is_some_and(|it| it.script.trim() == script.trim());
    let parts = script::checked_parts(name, script);
    if is_unchanged && stored.as_ref().is_some_and(|it| it.is_finished) {
        // There is nothing to do, but for a shard that was made anew since.
        return can_commit && Move::unfinished().is_empty();
    }

    Move::require_none_unfinished(&action);
    Router::require_none_unfinished(&action);
    if !Router::in_service().is_empty() {
        step::require_commits(can_commit, "migrate shards that have routers");
    }
    let owners = map::owners();
    if owners.iter().any(|server| !server.is_local()) {
        step::require_commits(can_commit, "migrate shards on other servers");
    }
    if script::needs_own_connection(&parts) && owners.iter().any(ServerName::is_local) {
        step::require_commits(
            can_commit,
            "run a script that builds an index concurrently, reindexes or vacuums",
        );
        foreign::provide_loopback(&Login::UNCHANGED);
    }
    match &stored {
        Some(_) if is_unchanged => {}
        Some(stored) => correction::correct(stored, script),
        None => {
            require_none_unfinished(&action);
            spi::run(
                "INSERT INTO shardid.migrations (version, name, script) VALUES ($1, $2, $3)",
                &[(Migration::all().len() as i32 + 1).into(), name.into(), script.into()],
            );
        }
    }
    true
}

/// Raises if a migration is half done. One that reached no shard is forgotten instead.
pub fn require_none_unfinished(action: &str) {
    let Some(last) = Migration::all().pop().filter(|it| !it.is_finished) else { return };
    if progress::first_reached(&last, 0).is_some() {
        Error::new(
            WRONG_STATE,
            format!("cannot {action}: migration \"{}\" is unfinished", last.name),
        )
        .hint(format!("Finish it: {}", last.resume_command()))
        .raise();
    }
    pgrx::warning!("forgetting migration \"{}\", which reached no shard", last.name);
    spi::run("DELETE FROM shardid.migrations WHERE version = $1", &[last.version.into()]);
}

/// Does one batch on each server, and says whether more remains.
pub fn step(name: &str, can_commit: bool) -> bool {
    step::begin(&format!("run migration \"{name}\""));
    let history = Migration::all();
    let Some(goal) = history.iter().find(|it| it.name == name) else {
        Migration::unknown(name).raise()
    };
    let owners: Vec<(ServerName, Connection)> =
        map::owners().into_iter().map(|server| (server.clone(), Connection::to(&server))).collect();
    let versions: Vec<Vec<Version>> =
        owners.iter().map(|(_, connection)| Version::all_on(connection)).collect();
    let oldest = versions.iter().flatten().map(|it| it.version).min().unwrap_or(goal.version);
    let Some(next) = history.iter().find(|it| it.version > oldest && it.version <= goal.version)
    else {
        return finish(goal);
    };
    let mut ahead = owners.iter().zip(&versions).filter_map(|((_, connection), versions)| {
        Some((connection, versions.iter().find(|it| it.version > oldest)?.shard))
    });
    if ahead.next().is_some_and(|(connection, shard)| following::follow_drops(connection, shard)) {
        return true;
    }

    let parts = script::parts(&next.script);
    let due: Vec<(&(ServerName, Connection), Vec<&Version>)> = (owners.iter().zip(&versions))
        .map(|(owner, versions)| {
            (owner, versions.iter().filter(|it| it.version == oldest).collect::<Vec<_>>())
        })
        .filter(|(_, due)| !due.is_empty())
        .collect();
    let apply = |may_rewrite| {
        if script::needs_own_connection(&parts) {
            let ((server, _), _) = &due[0];
            concurrent::apply_batch(server, next, &parts, may_rewrite)
        } else {
            let call = calls::migrate(next, can_commit, may_rewrite);
            let jobs: Vec<_> = due.iter().map(|((_, connection), _)| (connection, &call)).collect();
            rpc::in_parallel(&jobs).into_iter().sum()
        }
    };
    let Some(applied) = rewrites::apply_safely(next, apply) else { return true };
    let done = versions.iter().flatten().filter(|it| it.version > oldest).count() + applied;
    let waiting = if applied == 0 { ", waiting for other transactions" } else { "" };
    pgrx::notice!(
        "migration \"{}\": {done} of {} shards{waiting}",
        next.name,
        Placement::all().len()
    );
    true
}

fn finish(migration: &Migration) -> bool {
    if let Some(first) = Placement::of(Shard::ZERO).filter(|_| !migration.is_finished) {
        following::follow(&Connection::to(&first.server), first.shard);
        route_check::restore_all();
    }
    spi::run(
        "UPDATE shardid.migrations SET finished = true WHERE version = $1 AND NOT finished",
        &[migration.version.into()],
    );
    false
}
