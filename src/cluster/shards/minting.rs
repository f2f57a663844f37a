//! Minting for a shard wherever it lives.

use std::cell::{Cell, RefCell};

use shardid_core::id::{self, Shard};
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, OrRaise, RETRY, WRONG_STATE};
use shardid_pg::plan::PlanCache;
use shardid_pg::settings::{self, SAFE_SEARCH_PATH};
use shardid_pg::{BackendLocal, context, row, session, spi};
use shardid_remote::{Link, Options, identity};

use crate::catalog::{Membership, Placement};
use crate::cluster::rpc::{Query, calls, foreign};
use crate::generator::{last_id, shards};
use crate::pg::invalidation::{self, Generation};

/// For each shard, the generation in which it was last seen not to live elsewhere.
static SEEN_HERE: BackendLocal<RefCell<Vec<Generation>>> =
    BackendLocal::new(RefCell::new(Vec::new()));

#[inline]
pub fn next_id(shard: Shard) -> i64 {
    match placement_elsewhere(shard) {
        Some(placement) => row::only(from_owner(&placement, 1)),
        None => shards::next_id(shard),
    }
}

/// In rising order, with at most one call to another server.
pub fn next_ids(shard: Shard, count: usize) -> Vec<i64> {
    match placement_elsewhere(shard) {
        Some(placement) => from_owner(&placement, count),
        None => from_here(shard, count),
    }
}

#[inline]
fn placement_elsewhere(shard: Shard) -> Option<Placement> {
    let index = shard.number() as usize;
    // A statement that locks nothing new would otherwise never learn that the shard has left.
    invalidation::accept();
    let generation = invalidation::generation();
    if SEEN_HERE.borrow().get(index) != Some(&generation) {
        if let Some(placement) = Placement::of(shard).filter(|row| !row.is_local()) {
            return Some(placement);
        }
        let mut seen = SEEN_HERE.borrow_mut();
        if seen.len() <= index {
            seen.resize(index + 1, Generation::NEVER);
        }
        seen[index] = generation;
    }
    None
}

fn from_here(shard: Shard, count: usize) -> Vec<i64> {
    (0..count).map(|_| shards::next_id(shard)).collect()
}

/// The owner's side: a shard that has left since the coordinator read its map is worth a retry.
pub fn for_coordinator(shard: Shard) -> i64 {
    // An ID that a crash here could repeat must not reach another server.
    settings::commit_synchronously();
    if !Placement::require(shard).is_local() {
        Error::handed_over(shard).raise();
    }
    shards::next_id(shard)
}

#[inline(never)]
fn from_owner(placement: &Placement, count: usize) -> Vec<i64> {
    let Placement { shard, server, .. } = placement;
    context::require_writable(c"minting on another server");
    let Some(here) = Membership::read().filter(Membership::is_coordinator) else {
        return from_here(*shard, count);
    };
    if !placement.is_active() {
        Error::handed_over(*shard).raise();
    }
    let call = calls::mint(*shard, count, &identity::of_member(&here.cluster, server));
    let minted = settings::with(&[SAFE_SEARCH_PATH], || {
        if has_login(server) {
            as_current_user(server, &call)
        } else {
            as_server_owner(server, &call)
        }
    });
    if minted.len() != count || minted.iter().any(|it| id::shard(*it) != *shard) {
        Error::new(WRONG_STATE, format!("server \"{server}\" gave no ID for shard {shard}"))
            .raise();
    }
    minted.into_iter().map(last_id::remember).collect()
}

fn has_login(server: &ServerName) -> bool {
    const HAS_LOGIN: &str = "
        SELECT EXISTS (SELECT FROM pg_user_mappings WHERE srvname::text = $1
                       AND usename IN (current_user, 'public') AND has_server_privilege(srvid, 'USAGE'))";
    static PLANS: BackendLocal<PlanCache> = BackendLocal::new(PlanCache::new());
    row::only(PLANS.query(HAS_LOGIN, &[server.into()]))
}

fn as_current_user(server: &ServerName, call: &Query<i64>) -> Vec<i64> {
    // A link that was kept could be used by the function's caller, through dblink.
    if session::is_acting_for_another() {
        return ask_once(server, call);
    }
    let is_new = Cell::new(false);
    let open = || {
        is_new.set(true);
        shardid_remote::open(server, Options::default())
    };
    let mint = || {
        shardid_remote::try_scope(|| ask(&shardid_remote::pooled(server, open).or_raise(), call))
    };
    match mint() {
        // The server may have gone without a word since. An ID minted in vain does no harm.
        Err(error) if !is_new.get() && !error.is(RETRY) => mint().or_raise(),
        outcome => outcome.or_raise(),
    }
}

/// Minting needs no right but `EXECUTE`, so any role may borrow the owner's login for this one
/// statement. The link ends with it, or the role could send others.
fn as_server_owner(server: &ServerName, call: &Query<i64>) -> Vec<i64> {
    foreign::require_server(server);
    let owner = spi::value(
        "SELECT srvowner FROM pg_foreign_server WHERE srvname::text = $1",
        &[server.as_str().into()],
    );
    context::as_role(owner.unwrap_or_else(session::user), || ask_once(server, call))
}

fn ask_once(server: &ServerName, call: &Query<i64>) -> Vec<i64> {
    shardid_remote::scope(|| {
        ask(&shardid_remote::open(server, Options::default()).or_raise(), call)
    })
}

fn ask(link: &Link, call: &Query<i64>) -> Vec<i64> {
    link.query(&call.sql, &[]).or_raise()
}
