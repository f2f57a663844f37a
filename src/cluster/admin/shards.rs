//! `create_shard` and `create_shards`: fixing the count, choosing each shard's server, and creating it there.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use shardid_core::id::Shard;
use shardid_core::layout::DEFAULT;
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;
use shardid_pg::error::{Error, INVALID_ARGUMENT, OUT_OF_RANGE, WRONG_STATE};
use shardid_pg::{context, spi};

use crate::catalog::nodes::{self, Claim, Holder, Pool};
use crate::catalog::{Config, Migration, Placement, Router, map, servers};
use crate::citus::schemas;
use crate::cluster::migrations::shard::Replay;
use crate::cluster::rewind::transfer;
use crate::cluster::routers::route_check;
use crate::cluster::rpc::{self, Connection, calls, compatibility};
use crate::cluster::shards::{membership, objects};
use crate::cluster::{batch, step};
use crate::generator::status::LocalShard;
use crate::rights;

/// Creates one shard here, or whatever it has lost of its schema, sequence and function.
pub fn create_one(shard: Shard) {
    rights::at_most_owners(|| create_or_repair(shard));
}

fn create_or_repair(shard: Shard) {
    let action = format!("create shard {shard}");
    rights::require_administrator(&action);
    context::require_writable(c"create_shard()");
    step::lock_cluster();
    map::lock();
    if let Some(count) =
        Config::read().shard_count.filter(|count| i64::from(shard.number()) >= *count)
    {
        Error::new(OUT_OF_RANGE, format!("shard {shard} is out of range"))
            .detail(format!(
                "The shard count is fixed at {count}, so the shards are 0 to {}.",
                count - 1
            ))
            .raise();
    }
    match Placement::of(shard) {
        None => {
            step::require_coordinator(&action);
            let number = shard.number().into();
            require_unreserved(number..=number, &action);
            objects::create(shard, None);
            build(shard, &Replay::of(&Migration::finished()));
        }
        Some(placement) if placement.is_local() => repair(shard),
        Some(Placement { server, .. }) => {
            Error::new(WRONG_STATE, format!("shard {shard} lives on server \"{server}\"")).raise()
        }
    }
}

/// Makes a new schema like the other shards'.
fn build(shard: Shard, replay: &Replay) {
    replay.run_in(shard);
    if schemas::are_in_use() {
        schemas::distribute(shard);
    }
}

fn repair(shard: Shard) {
    let lost_its_schema = !objects::has_schema(shard);
    objects::repair(shard);
    if lost_its_schema {
        build(shard, &Replay::of(&Migration::finished()));
        for router in Router::in_service() {
            spi::run(&route_check::add_statement(&router, shard), &[]);
        }
    }
}

/// Does one batch of `create_shards`, and says whether more remains.
pub fn create_step(count: i64, chosen: &[String], can_commit: bool) -> bool {
    rights::at_most_owners(|| create_batch(count, chosen, can_commit))
}

fn create_batch(count: i64, chosen: &[String], can_commit: bool) -> bool {
    step::begin("create shards");
    let chosen = resolve_all(chosen);
    map::lock();
    let map = Placement::all();
    fix_count(count, map.last().map(|row| row.shard));

    let mapped: HashSet<Shard> = map.iter().map(|row| row.shard).collect();
    let missing: Vec<Shard> = Shard::first(count).filter(|shard| !mapped.contains(shard)).collect();
    let assigned: Vec<&Placement> = map.iter().filter(|row| !row.is_created()).collect();
    let created = if assigned.is_empty() && (missing.is_empty() || chosen == [ServerName::LOCAL]) {
        create_here(&missing, None, &Migration::finished())
    } else {
        step::require_commits(can_commit, "create shards on other servers");
        if assigned.is_empty() {
            assign(&missing, &chosen, &map);
            return true;
        }
        create_assigned(&assigned)
    };
    let remaining = missing.len() + assigned.len() - created;
    pgrx::notice!("{} of {count} shards are ready", count as usize - remaining);
    if remaining == 0 {
        membership::broadcast_map();
    }
    remaining > 0
}

fn resolve_all(typed: &[String]) -> Vec<ServerName> {
    let mut seen = HashSet::new();
    let resolved: Vec<ServerName> = typed
        .iter()
        .map(|name| servers::resolve(name))
        .filter(|name| seen.insert(name.clone()))
        .collect();
    if resolved.is_empty() {
        Error::new(INVALID_ARGUMENT, "the list of servers is empty")
            .hint("Leave it out to create the shards in this database.")
            .raise();
    }
    resolved
}

fn require_unreserved(shards: RangeInclusive<i64>, action: &str) {
    if let Some(claim) = nodes::obstacle(DEFAULT, &Claim { nodes: shards, holder: Holder::Shards })
    {
        Error::new(WRONG_STATE, format!("cannot {action}: {claim}"))
            .detail("A shard with one of those numbers would mint the same IDs.")
            .hint(format!("Keep the shards below {}.", claim.nodes.start()))
            .raise();
    }
}

/// Fixes the count, and creates no shard.
pub fn fix_count_alone(count: i64) {
    // A data server may be told the count that it has.
    if Config::read().shard_count != Some(count) {
        step::scope(|| {
            step::begin("fix the shard count");
            map::lock();
            fix_count(count, Placement::all().last().map(|row| row.shard));
        });
    }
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
        (None, _) => {
            require_unreserved(0..=count - 1, &format!("set the shard count to {count}"));
            spi::run(
                "INSERT INTO shardid.config (shard_count) VALUES ($1) ON CONFLICT (singleton) DO UPDATE SET shard_count = $1",
                &[count.into()],
            );
        }
    }
}

/// Writes each shard's server into the map before any is created. However the call is then
/// interrupted and repeated, no shard is created on two servers.
fn assign(missing: &[Shard], chosen: &[ServerName], map: &[Placement]) {
    for server in chosen {
        Connection::to(server);
    }
    if missing.contains(&Shard::ZERO) {
        objects::stop_built_in_generator();
    }
    let mut loads: Vec<(usize, &ServerName)> = chosen
        .iter()
        .map(|name| (map.iter().filter(|row| row.server == *name).count(), name))
        .collect();
    for shard in missing {
        let (load, server) =
            loads.iter_mut().min_by_key(|(load, _)| *load).expect("a server was chosen");
        *load += 1;
        map::place(*shard, server, ShardState::Creating);
    }
}

fn create_assigned(assigned: &[&Placement]) -> usize {
    let (history, tick) = (Migration::finished(), LocalShard::built_in().last_tick);
    let mut work = Vec::new();
    for server in map::owners() {
        let shards: Vec<Shard> =
            assigned.iter().filter(|row| row.server == server).map(|row| row.shard).collect();
        if !shards.is_empty() {
            let connection = Connection::to(&server);
            send_map(&server, &connection);
            if shards.contains(&Shard::ZERO) {
                transfer::copy_spent_ranges(&[Shard::ZERO], &Connection::InProcess, &connection);
            }
            work.push((connection, calls::create(&shards, tick, &history), shards));
        }
    }
    let jobs: Vec<_> = work.iter().map(|(connection, call, _)| (connection, call)).collect();
    let created: Vec<i32> = (rpc::in_parallel(&jobs).into_iter().zip(&work))
        .flat_map(|(done, (.., shards))| shards.iter().take(done).map(|shard| shard.number()))
        .collect();
    let count = created.len();
    spi::run(
        "UPDATE shardid.shard_map SET state = $2 WHERE shard = ANY ($1)",
        &[created.into(), ShardState::Active.name().into()],
    );
    count
}

/// A server on release 0.1.0 can take the map, but not the numbers that pools have reserved.
pub(super) fn send_map(server: &ServerName, connection: &Connection) {
    if Pool::all().iter().any(|pool| pool.layout.as_deref() == Some(DEFAULT)) {
        compatibility::require_same_release("send the node pools to server", server, connection);
    }
    membership::send_map(server, connection);
}

/// Creates a batch of the first shards in this database, and says how many of them now exist.
/// Shard 0 will mint above `tick_of_zero`.
pub fn create_here(wanted: &[Shard], tick_of_zero: Option<i64>, history: &[Migration]) -> usize {
    map::lock();
    let exists =
        |shard: &Shard| Placement::of(*shard).is_some_and(|row| row.is_local() && row.is_created());
    let existing = wanted.iter().take_while(|shard| exists(shard)).count();
    let replay = Replay::of(history);
    existing
        + batch::run(&wanted[existing..], |shard| {
            if !exists(&shard) {
                objects::create(shard, tick_of_zero.filter(|_| shard == Shard::ZERO));
                build(shard, &replay);
            }
        })
}
