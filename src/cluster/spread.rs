//! `create_shards`: fixing the count, choosing each shard's server, and creating it there.

use std::collections::HashSet;

use pgrx::PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE;
use shardid_core::id::Shard;

use super::local::LocalShard;
use super::migrations::Migration;
use super::node::{self, Node};
use super::{batch, servers, shards, steps};
use crate::catalog::{CREATING, Config, LOCAL, Placement};
use crate::error::{Error, WRONG_STATE};
use crate::spi::{self, array_literal};

/// Does one batch of the work, and says whether more remains.
pub fn step(count: i64, chosen: &[String], can_commit: bool) -> bool {
    steps::begin("create shards");
    let chosen = resolve_all(chosen);
    shards::lock_map();
    let map = Placement::all();
    fix_count(count, map.last().map(|row| row.shard));

    let mapped: HashSet<Shard> = map.iter().map(|row| row.shard).collect();
    let missing: Vec<Shard> = Shard::first(count).filter(|shard| !mapped.contains(shard)).collect();
    let promised: Vec<&Placement> = map.iter().filter(|row| row.state == CREATING).collect();
    let created = if promised.is_empty() && (missing.is_empty() || chosen == [LOCAL]) {
        create_here(&missing, None, &Migration::finished())
    } else {
        steps::require_commits(can_commit, "create shards on other servers");
        if promised.is_empty() {
            promise(&missing, &chosen, &map);
            return true;
        }
        create_promised(&promised)
    };
    let remaining = missing.len() + promised.len() - created;
    pgrx::notice!("{} of {count} shards are ready", count as usize - remaining);
    if remaining == 0 {
        servers::spread_map();
    }
    remaining > 0
}

fn resolve_all(names: &[String]) -> Vec<String> {
    let mut seen = HashSet::new();
    let resolved: Vec<String> = names
        .iter()
        .map(|name| servers::resolve(name))
        .filter(|name| seen.insert(name.clone()))
        .collect();
    if resolved.is_empty() {
        Error::new(ERRCODE_INVALID_PARAMETER_VALUE, "the list of servers is empty")
            .hint("Leave it out to create the shards in this database.")
            .raise();
    }
    resolved
}

fn fix_count(count: i64, highest: Option<Shard>) {
    let refuse = |reason: String| {
        Error::new(WRONG_STATE, format!("cannot set the shard count to {count}: {reason}"))
    };
    match (Config::read().shard_count, highest) {
        (Some(fixed), _) if fixed == count => {}
        (Some(fixed), _) => refuse(format!("it is fixed at {fixed}"))
            .detail("Another count would place existing keys on other shards.")
            .hint(format!("To resume, run: CALL shardid.create_shards({fixed});"))
            .raise(),
        (None, Some(highest)) if i64::from(highest.number()) >= count => {
            refuse(format!("shard {highest} exists"))
                .hint(format!("Choose a count above {highest}."))
                .raise()
        }
        (None, _) => spi::run(
            "INSERT INTO shardid.config (shard_count) VALUES ($1) ON CONFLICT (singleton) DO UPDATE SET shard_count = $1",
            &[count.into()],
        ),
    }
}

/// Writes each shard's server into the map before any is created. However the call is then
/// interrupted and repeated, no shard is created on two servers.
fn promise(missing: &[Shard], chosen: &[String], map: &[Placement]) {
    for server in chosen {
        Node::reach(server);
    }
    if missing.contains(&Shard::ZERO) {
        shards::stop_built_in_generator();
    }
    let mut loads: Vec<(usize, &String)> = chosen
        .iter()
        .map(|name| (map.iter().filter(|row| row.server == *name).count(), name))
        .collect();
    for shard in missing {
        let (load, server) =
            loads.iter_mut().min_by_key(|(load, _)| *load).expect("a server was chosen");
        *load += 1;
        shards::place(*shard, server, CREATING);
    }
}

fn create_promised(promised: &[&Placement]) -> usize {
    let history = Migration::literals(&Migration::finished());
    let tick = LocalShard::built_in().last_tick.map_or("NULL".into(), |tick| tick.to_string());
    let mut work: Vec<(Node, Vec<i32>)> = Vec::new();
    for server in servers::owners() {
        let shards: Vec<i32> = promised
            .iter()
            .filter(|row| row.server == server)
            .map(|row| row.shard.number())
            .collect();
        if !shards.is_empty() {
            let node = Node::reach(&server);
            servers::share_map(&server, &node);
            work.push((node, shards));
        }
    }
    let call = |shards| {
        format!("shardid.node_create({}, {tick}, {history})", array_literal(shards, "integer"))
    };
    let jobs: Vec<(&Node, String)> =
        work.iter().map(|(node, shards)| (node, call(shards))).collect();
    let created: Vec<i32> = (node::in_parallel(&jobs).into_iter().zip(&work))
        .flat_map(|(done, (_, shards))| {
            shards.iter().copied().take(done.and_then(|done| done.parse().ok()).unwrap_or(0))
        })
        .collect();
    let count = created.len();
    spi::run(
        "UPDATE shardid.shard_map SET state = 'active' WHERE shard = ANY ($1)",
        &[created.into()],
    );
    count
}

/// Creates a batch of the first shards in this database, and says how many of them now exist.
/// Shard 0 will mint above `tick_of_zero`.
pub fn create_here(wanted: &[Shard], tick_of_zero: Option<i64>, history: &[Migration]) -> usize {
    shards::lock_map();
    let exists = |shard: &Shard| {
        Placement::of(*shard).is_some_and(|row| row.is_local() && row.state != CREATING)
    };
    let existing = wanted.iter().take_while(|shard| exists(shard)).count();
    existing
        + batch::run(&wanted[existing..], |shard| {
            if !exists(&shard) {
                shards::create(shard, tick_of_zero.filter(|_| shard == Shard::ZERO), history);
            }
        })
}
