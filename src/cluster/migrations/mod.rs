//! `migrate`: the coordinator stores each script, and sees it applied to every shard.

mod concurrent;
mod rewrites;
mod script;
pub mod shard;

use std::cell::OnceCell;

use pgrx::PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE;
use shardid_core::id::Shard;

use self::script::Part;
use super::foreign::{self, Login};
use super::node::{self, Node};
use super::routers::{self, Router, columns, guard};
use super::{moves, servers};
use crate::catalog::{self, LOCAL, Placement};
use crate::error::{Error, WRONG_STATE};
use crate::pg::failure::attempt;
use crate::pg::scan;
use crate::spi::{self, array_literal, quote_literal};

pub struct Migration {
    /// Its place in the order, from 1.
    pub version: i32,
    pub name: String,
    pub is_finished: bool,
    rewrites: bool,
    script: String,
    for_new_shard: OnceCell<String>,
}

impl Migration {
    pub fn new(version: i32, name: String, script: String, is_finished: bool) -> Self {
        Self { version, name, is_finished, rewrites: false, script, for_new_shard: OnceCell::new() }
    }

    pub fn all() -> Vec<Self> {
        let read = |row: &scan::Row| {
            let (name, script) = (row.text("name")?, row.text("script")?);
            let stored = Self::new(row.get("version")?, name, script, row.get("finished")?);
            Some(Self { rewrites: row.get("rewrites")?, ..stored })
        };
        let mut all: Vec<Self> =
            scan::all(catalog::table(c"migrations"), read).into_iter().flatten().collect();
        all.sort_by_key(|migration| migration.version);
        all
    }

    /// What a new shard gets. An unfinished migration reaches it when it is resumed.
    pub fn finished() -> Vec<Self> {
        Self::all().into_iter().take_while(|migration| migration.is_finished).collect()
    }

    /// The names and the scripts, as two SQL arguments.
    pub fn literals(history: &[Self]) -> String {
        let names = array_literal(history.iter().map(|it| &it.name), "text");
        format!("{names}, {}", array_literal(history.iter().map(|it| &it.script), "text"))
    }

    pub fn resume_command(&self) -> String {
        format!("CALL shardid.migrate({});", quote_literal(&self.name))
    }

    fn for_new_shard(&self) -> &str {
        self.for_new_shard.get_or_init(|| script::for_new_shard(&self.script))
    }

    /// A shard on which it has left a trace, beyond its first `parts`.
    fn first_reached(&self, parts: usize) -> Option<Shard> {
        let reached = |it: &Version| {
            it.version >= self.version
                || (it.version == self.version - 1 && it.parts + usize::from(it.in_doubt) > parts)
        };
        servers::owners().iter().find_map(|server| {
            let node = Node::reach(server);
            node.value("shardid.node_settle()");
            Version::all_on(&node).into_iter().find(reached).map(|it| it.shard)
        })
    }
}

/// How far one shard has come.
pub struct Version {
    pub shard: Shard,
    pub version: i32,
    /// How much is done of the next script, if that runs in parts.
    parts: usize,
    in_doubt: bool,
}

impl Version {
    pub fn all_on(node: &Node) -> Vec<Self> {
        let read = |row: node::Row| {
            Some(Self {
                shard: Shard::new(row.number("shard"))?,
                version: row.number("version") as i32,
                parts: row.number("parts") as usize,
                in_doubt: row.flag("in_doubt"),
            })
        };
        node.rows("SELECT * FROM shardid.local_versions ORDER BY shard", read)
            .into_iter()
            .flatten()
            .collect()
    }
}

/// Stores the script, or its correction. With none, the stored one is meant. Says whether to go on.
pub fn begin(name: &str, script: Option<&str>, can_commit: bool) -> bool {
    let action = format!("run migration \"{name}\"");
    servers::begin_step(&action);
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
        servers::require_commits(can_commit, "migrate shards that have routers");
    }
    let owners = servers::owners();
    if owners.iter().any(|server| server != LOCAL) {
        servers::require_commits(can_commit, "migrate shards on other servers");
    }
    if script::needs_own_connection(&parts) && owners.iter().any(|server| server == LOCAL) {
        servers::require_commits(
            can_commit,
            "run a script that builds an index concurrently, reindexes or vacuums",
        );
        foreign::provide_loopback(&Login::UNCHANGED);
    }
    match &stored {
        Some(_) if is_unchanged => {}
        Some(stored) => correct(stored, script),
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
    Error::new(crate::error::UNKNOWN_OBJECT, format!("migration \"{name}\" is not stored"))
        .hint("Give its script: CALL shardid.migrate(name, script);")
        .raise()
}

fn correct(stored: &Migration, script: &str) {
    let (old, new) = (script::parts(&stored.script), script::parts(script));
    let alike =
        old.iter().zip(&new).take_while(|(old, new)| old.sql.trim() == new.sql.trim()).count();
    // Only a script that runs in parts can take up from the middle, and it needs a part to end with.
    let kept = if script::needs_own_connection(&new) { alike.min(new.len() - 1) } else { 0 };
    if let Some(shard) = stored.first_reached(kept) {
        Error::new(
            WRONG_STATE,
            format!("migration \"{}\" has already run with another script", stored.name),
        )
        .detail(format!("It has reached shard {shard}, and all shards must get the same."))
        .hint(if stored.is_finished {
            "Put the change in a new migration.".into()
        } else {
            format!(
                "Mend the cause, or change what the other shards will run with shardid.amend_migration. Then run: {}",
                stored.resume_command()
            )
        })
        .raise();
    }
    store(stored, script);
}

/// Replaces a script even though shards have run it.
pub fn amend(name: &str, script: &str) {
    let action = format!("amend migration \"{name}\"");
    servers::begin_step(&action);
    moves::require_none_unfinished(&action);
    let Some(stored) = Migration::all().into_iter().find(|it| it.name == name) else {
        unknown(name)
    };
    let (old, new) = (script::parts(&stored.script), checked_parts(name, script));
    let kinds = |parts: &[Part]| parts.iter().map(|part| part.kind).collect::<Vec<_>>();
    if !stored.is_finished && kinds(&old) != kinds(&new) {
        Error::new(WRONG_STATE, format!("cannot {action}: the new script runs in other parts"))
            .hint("Until it is finished, keep each CONCURRENTLY, REINDEX and VACUUM statement in its place.")
            .raise();
    }
    store(&stored, script);
}

fn store(stored: &Migration, script: &str) {
    spi::run(
        "UPDATE shardid.migrations SET script = $2, rewrites = false WHERE version = $1",
        &[stored.version.into(), script.into()],
    );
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
    servers::begin_step(&format!("run migration \"{name}\""));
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
