//! `migrate`: the coordinator stores each script, and sees it applied to every shard.

mod concurrent;
pub mod correction;
pub mod differences;
mod hints;
mod isolation;
mod outside;
mod progress;
mod rewrites;
mod runner;
mod script;
pub mod servers;
mod settings;
pub mod shard;
mod waits;

use std::time::Duration;

use pgrx::PgSqlErrorCode::ERRCODE_WARNING;
use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi;

use self::differences::{Difference, Survey};
use super::routers::{following, route_check};
use super::rpc::foreign::{self, Login};
use super::rpc::{self, Connection, calls};
use super::step;
use super::turn::{self, Mode};
use crate::catalog::{Migration, Move, Placement, Router, Script, map};

pub use self::progress::Version;

/// How long a migration goes on comparing one server's shards. `doctor()` compares them all.
const COMPARING: Duration = Duration::from_secs(1);

/// Stores the script, or its correction. With none, the stored one is meant. Says whether to go on.
pub fn begin(name: &str, text: Option<&str>, can_commit: bool) -> bool {
    let action = format!("run migration \"{name}\"");
    step::require_able(&action);
    if !Migration::named(name).is_some_and(|it| it.is_finished) {
        turn::take(Mode::Exclusive);
    }
    step::begin(&action);
    // What follows must see all that the call before us did.
    spi::use_fresh_snapshots();
    let stored = Migration::named(name);
    let is_unchanged = stored
        .as_ref()
        .is_some_and(|it| text.is_none_or(|text| script::is_same(&it.script.text, text)));
    if is_unchanged && stored.as_ref().is_some_and(|it| it.is_finished) {
        // There is nothing to do, but for a shard that was made anew since.
        return can_commit && Move::unfinished().is_empty() && turn::take_if_free(Mode::Exclusive);
    }
    let settings = settings::current();
    let script = match (&stored, text) {
        (Some(stored), _) if is_unchanged => stored.script.clone(),
        (_, Some(text)) => Script::new(&settings, script::without_mark(text)),
        (_, None) => Migration::unknown(name).raise(),
    };
    let parts = script::checked_parts(name, &script, hints::for_shards);
    if !is_unchanged {
        hints::require_no_dump(name, &script.text);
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
    if let Some(stored) = &stored {
        if !is_unchanged {
            correction::correct(stored, &script);
        }
        if text.is_some() {
            correction::take_settings(stored);
        }
        return true;
    }
    require_none_unfinished(&action);
    let version = Migration::all().len() as i32 + 1;
    spi::run(
        "INSERT INTO shardid.migrations (version, name, script) VALUES ($1, $2, $3)",
        &[version.into(), name.into(), script.text.into()],
    );
    if Migration::can_keep_settings() {
        correction::store_settings(version, &settings);
    }
    warn_if_version_is_taken(name);
    true
}

/// A coordinator that was restored from a backup has lost the scripts since, and shards record only their number.
fn warn_if_version_is_taken(name: &str) {
    let reached = || Migration::named(name).and_then(|new| progress::first_reached(&new, 0));
    if let Ok(Some(shard)) = shardid_remote::try_scope(reached) {
        Error::new(WRONG_STATE, format!("shard {shard} has run a migration that this coordinator has lost, and \"{name}\" is taken for it"))
            .hint("If it was another script, those shards lack this one: put the lost script in its place with shardid.amend_migration, and submit this one under a new name.")
            .warn();
    }
}

/// Raises if a migration is half done. One that reached no shard is forgotten instead, unless it is running.
pub fn require_none_unfinished(action: &str) {
    let Some(last) = Migration::all().pop().filter(|it| !it.is_finished) else { return };
    if !turn::take_if_free(Mode::Shared) || progress::first_reached(&last, 0).is_some() {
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
    let action = format!("run migration \"{name}\"");
    step::require_able(&action);
    turn::take(Mode::Exclusive);
    step::begin(&action);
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
        let has_more = finish(goal);
        if !has_more && !goal.is_finished {
            warn_of_differences(goal, &owners, &versions);
        }
        return has_more;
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
            let applied = rpc::in_parallel(&jobs);
            for (((server, connection), due), _) in due.iter().zip(&applied).filter(|it| *it.1 == 0)
            {
                let due: Vec<Shard> = due.iter().map(|it| it.shard).collect();
                waits::name_holder(&next.name, server, connection, &due);
            }
            applied.into_iter().sum()
        }
    };
    let is_first = versions.iter().flatten().all(|it| it.version == oldest);
    let before = is_first.then(|| outside::Before::on(&due[0].0.1));
    let Some(applied) = rewrites::apply_safely(next, apply) else { return true };
    if let Some(before) = before {
        before.warn_of_changes(&next.name);
    }
    let done = versions.iter().flatten().filter(|it| it.version > oldest).count() + applied;
    let waiting = if applied == 0 { ", waiting for other transactions" } else { "" };
    pgrx::notice!(
        "migration \"{}\": {done} of {} shards{waiting}",
        next.name,
        Placement::all().len()
    );
    true
}

fn warn_of_differences(
    migration: &Migration,
    owners: &[(ServerName, Connection)],
    versions: &[Vec<Version>],
) {
    let mut survey = Survey::default();
    for ((_, connection), versions) in owners.iter().zip(versions) {
        let shards: Vec<Shard> = versions.iter().map(|it| it.shard).collect();
        survey.add(connection, &shards, Some(COMPARING));
    }
    for Difference { shard, description } in survey.differences() {
        let name = &migration.name;
        let message = format!("after migration \"{name}\", shard {shard} is unlike others");
        Error::new(ERRCODE_WARNING, message)
            .detail(format!("Its definitions {description}."))
            .hint("A script that looks in the catalog must look only at current_schema. Even the shards out with another migration.")
            .warn();
    }
}

fn finish(migration: &Migration) -> bool {
    if let Some(first) = Placement::of(Shard::ZERO).filter(|_| !migration.is_finished) {
        if following::follow(&Connection::to(&first.server), first.shard) {
            return true;
        }
        route_check::restore_all();
    }
    spi::run(
        "UPDATE shardid.migrations SET finished = true WHERE version = $1 AND NOT finished",
        &[migration.version.into()],
    );
    false
}
