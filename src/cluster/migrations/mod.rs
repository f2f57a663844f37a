//! `migrate`: the coordinator stores each script, and sees it applied to every shard.

mod concurrent;
pub mod correction;
mod history;
mod rewrites;
mod script;
pub mod shard;

use pgrx::PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE;
use shardid_core::id::Shard;

pub use self::history::{Migration, Version};
use self::script::Part;
use super::foreign::{self, Login};
use super::node::{self, Node};
use super::routers::{self, Router, columns, guard};
use super::{moves, servers, steps};
use crate::catalog::{LOCAL, Placement};
use crate::error::{Error, UNKNOWN_OBJECT, WRONG_STATE};
use crate::pg::failure::attempt;
use crate::spi::{self, quote_literal};

/// Stores the script, or its correction. With none, the stored one is meant. Says whether to go on.
pub fn begin(name: &str, script: Option<&str>, can_commit: bool) -> bool {
    let action = format!("run migration \"{name}\"");
    steps::begin(&action);
    let stored = Migration::all().into_iter().find(|it| it.name == name);
    let Some(script) = script.or(stored.as_ref().map(|it| it.script.as_str())) else {
        unknown(name)
    };
    let is_unchanged = stored.as_ref().is_some_and(|it| it.script.trim() == script.trim());
    let parts = checked_parts(name, script);
    if is_unchanged && stored.as_ref().is_some_and(|it| it.is_finished) {
        // There is nothing to do, but for a shard that was made anew since.
        return can_commit && moves::Move::unfinished().is_empty();
    }

    moves::require_none_unfinished(&action);
    routers::require_none_unfinished(&action);
    if !Router::in_service().is_empty() {
        steps::require_commits(can_commit, "migrate shards that have routers");
    }
    let owners = servers::owners();
    if owners.iter().any(|server| server != LOCAL) {
        steps::require_commits(can_commit, "migrate shards on other servers");
    }
    if script::needs_own_connection(&parts) && owners.iter().any(|server| server == LOCAL) {
        steps::require_commits(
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

fn checked_parts(name: &str, script: &str) -> Vec<Part> {
    let parts = attempt(|| script::parts(script))
        .unwrap_or_else(|failure| failure.about(&format!("migration \"{name}\"")).raise());
    if name.is_empty() || parts.is_empty() {
        Error::new(
            ERRCODE_INVALID_PARAMETER_VALUE,
            format!("migration \"{name}\" needs a name and at least one statement"),
        )
        .raise();
    }
    parts
}

fn unknown(name: &str) -> ! {
    Error::new(UNKNOWN_OBJECT, format!("migration \"{name}\" is not stored"))
        .hint("Give its script: CALL shardid.migrate(name, script);")
        .raise()
}

/// Raises if a migration is half done. One that reached no shard is forgotten instead.
pub fn require_none_unfinished(action: &str) {
    let Some(last) = Migration::all().pop().filter(|it| !it.is_finished) else { return };
    if last.first_reached(0).is_some() {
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
    steps::begin(&format!("run migration \"{name}\""));
    let history = Migration::all();
    let Some(goal) = history.iter().find(|it| it.name == name) else { unknown(name) };
    let holders: Vec<(String, Node)> = servers::owners()
        .into_iter()
        .map(|server| (server.clone(), Node::reach(&server)))
        .collect();
    let versions: Vec<Vec<Version>> =
        holders.iter().map(|(_, node)| Version::all_on(node)).collect();
    let oldest = versions.iter().flatten().map(|it| it.version).min().unwrap_or(goal.version);
    let Some(next) = history.iter().find(|it| it.version > oldest && it.version <= goal.version)
    else {
        return finish(goal);
    };
    let mut ahead = holders.iter().zip(&versions).filter_map(|((_, node), versions)| {
        Some((node, versions.iter().find(|it| it.version > oldest)?.shard))
    });
    if ahead.next().is_some_and(|(node, shard)| columns::follow_drops(node, shard)) {
        return true;
    }

    let parts = script::parts(&next.script);
    let due: Vec<(&(String, Node), Vec<&Version>)> = (holders.iter().zip(&versions))
        .map(|(holder, versions)| {
            (holder, versions.iter().filter(|it| it.version == oldest).collect::<Vec<_>>())
        })
        .filter(|(_, due)| !due.is_empty())
        .collect();
    let apply = |may_rewrite| {
        if script::needs_own_connection(&parts) {
            let ((server, _), _) = &due[0];
            concurrent::apply_batch(server, next, &parts, may_rewrite)
        } else {
            let call = format!(
                "shardid.node_migrate({}, {}, {}, {can_commit}, {may_rewrite})",
                next.version,
                quote_literal(&next.name),
                quote_literal(&next.script)
            );
            let jobs: Vec<(&Node, String)> =
                due.iter().map(|((_, node), _)| (node, call.clone())).collect();
            node::in_parallel(&jobs)
                .into_iter()
                .filter_map(|count| count?.parse::<usize>().ok())
                .sum()
        }
    };
    let Some(applied) = rewrites::allowing_for(next, apply) else { return true };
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
        columns::follow(&Node::reach(&first.server), first.shard);
        guard::restore_all();
    }
    spi::run(
        "UPDATE shardid.migrations SET finished = true WHERE version = $1 AND NOT finished",
        &[migration.version.into()],
    );
    false
}
