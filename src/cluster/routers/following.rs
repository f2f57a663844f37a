//! Keeping each router like the shards' table, as migrations change that.
//!
//! Until the last shard has a script, a router must work on the shards on both sides of it. So
//! it first loses what the script takes away, then each partition follows its own shard's names,
//! and only at the end does it gain what is new. Altering a router locks all its partitions, so
//! a function that does may stop early. It then says true: commit, and call it again.

use shardid_core::id::Shard;
use shardid_pg::subtransaction::attempt;

use super::columns::{Column, pair};
use super::shapes::Shape;
use super::{lock_table, partitions, removal, reshaping, route_check};
use crate::catalog::{Router, map};
use crate::cluster::lock_retry;
use crate::cluster::rpc::{Connection, calls};

/// What a script is about to do to a shard's tables.
pub trait Forecast {
    fn drops(&self, table: &str, column: &str) -> bool;
    fn gives_children(&self, table: &str) -> bool;
}

/// Readies the routers for a script that no shard has committed yet.
pub fn prepare(forecast: &impl Forecast) -> bool {
    alter_each(&Router::in_service(), |router| {
        if forecast.gives_children(&router.table) {
            reshaping::forbid_changes(router);
        }
        let present = Column::of_router(router);
        let is_lost =
            |it: &&Column| it.name != router.column && forecast.drops(&router.table, &it.name);
        reshaping::drop_columns(router, &Vec::from_iter(present.iter().filter(is_lost)))
    })
}

/// Once a migration has reached shard `sample`, drops from the routers what no forecast told of.
pub fn follow_drops(server: &Connection, sample: Shard) -> bool {
    alter_each(&Router::in_service(), |router| {
        let Some(shape) = Shape::of(server, router, sample) else { return false };
        let (present, wanted) =
            reshaping::with_same_key(router, &shape.router, &shape.columns(server));
        reshaping::drop_columns(router, &pair(&present, &wanted).dropped)
    })
}

/// Makes the routers, which are held, safe for the shards that a batch has changed. A column
/// counts as renamed only if `drops_are_known`. Says whether it changed a router.
pub fn follow_batch(drops_are_known: bool) -> bool {
    let (routers, mut is_changed) = (Router::in_service(), false);
    for (name, shards) in map::shards_by_server() {
        let follow_server = || {
            let server = Connection::to(&name);
            // When one server's batch fails, the others are still running theirs.
            server.call(&calls::settle());
            let follow_router = |router| {
                let shapes = Shape::all(&server, router, &shards);
                shapes
                    .iter()
                    .filter(|it| follow_shape(&server, router, it, drops_are_known))
                    .count()
            };
            routers.iter().map(follow_router).sum::<usize>() > 0
        };
        match attempt(follow_server) {
            Ok(has_changed) => is_changed |= has_changed,
            Err(error) => error.about("the routers could not follow this batch").warn(),
        }
    }
    is_changed
}

fn follow_shape(
    server: &Connection,
    router: &Router,
    shape: &Shape,
    drops_are_known: bool,
) -> bool {
    let is_forbidden = shape.has_children && reshaping::forbid_changes(router);
    if !shape.has_check {
        shape.shards.iter().for_each(|it| route_check::add_unvalidated(server, &shape.router, *it));
    }
    let (present, wanted) = (Column::of_router(router), shape.columns(server));
    let mut names = vec![(router.column.as_str(), shape.router.column.as_str())];
    for (new, old) in pair(&present, &wanted).kept {
        let is_other = |old: &&Column| old.name != router.column && new.name != shape.router.column;
        if let Some(old) = old.filter(is_other).filter(|_| drops_are_known) {
            names.push((&old.name, &new.name));
        }
    }
    partitions::point(router, &shape.shards, &shape.router.table, &names) || is_forbidden
}

/// Once every shard has a migration, makes the routers like their tables in shard `sample`.
pub fn follow(server: &Connection, sample: Shard) -> bool {
    let mut routers = Router::all();
    routers.retain(Router::exists);
    let mut gone = routers.iter().filter(|it| Shape::of(server, it, sample).is_none());
    if let Some(router) = gone.next() {
        if router.is_ready {
            pgrx::warning!("dropping router \"{}\": its table or its column is gone", router.name);
        }
        if !removal::dismantle(router) {
            removal::forget(router);
        }
        return true;
    }
    routers.retain(|it| it.is_ready);
    match_tables(&routers, server, sample)
}

/// Makes these routers like their tables in shard `sample`, which all the others are like.
pub(super) fn match_tables(routers: &[Router], server: &Connection, sample: Shard) -> bool {
    let read = |router| {
        let shape = Shape::of(server, router, sample)?;
        Some((router, shape.columns(server), shape.router))
    };
    let tables: Vec<(&Router, Vec<Column>, Router)> = routers.iter().filter_map(read).collect();
    if alter_each(&tables, |(router, wanted, now)| reshaping::reshape(router, now, wanted)) {
        return true;
    }
    tables.iter().for_each(|(_, wanted, now)| reshaping::warn_of_remainder(now, wanted));
    let servers: Vec<(Connection, Vec<Shard>)> = (map::shards_by_server().into_iter())
        .filter(|_| !tables.is_empty())
        .map(|(name, shards)| (Connection::to(&name), shards))
        .collect();
    alter_each(&tables, |(_, _, now)| {
        let mut shapes =
            servers.iter().flat_map(|(server, shards)| Shape::all(server, now, shards));
        if shapes.any(|it| it.has_children) {
            return reshaping::forbid_changes(now);
        }
        reshaping::allow_changes(now);
        false
    })
}

/// Says whether `alter` said true of any, and stops once that has used the transaction's share of locks.
fn alter_each<T>(routers: &[T], alter: impl Fn(&T) -> bool) -> bool {
    let alter_all = || {
        let mut is_altered = false;
        for router in routers {
            is_altered |= alter(router);
            if is_altered && lock_table::is_share_used() {
                break;
            }
        }
        is_altered
    };
    !routers.is_empty() && lock_retry::here("the routers", alter_all)
}
