//! Minting for a shard wherever it lives.

use std::cell::RefCell;

use pgrx::pg_sys::Oid;
use shardid_core::id::{self, Shard};

use super::link::Link;
use super::member::{COORDINATOR, Membership};
use super::{foreign, steps};
use crate::catalog::{self, Placement, handed_over};
use crate::error::{Error, RETRY, WRONG_STATE};
use crate::generator::shards;
use crate::pg::failure::attempt;
use crate::pg::invalidation::{self, Generation};
use crate::pg::{BackendLocal, context, session};
use crate::spi::{self, quote_literal};

/// For each shard, the generation in which it was last seen not to live elsewhere.
static SEEN_HERE: BackendLocal<RefCell<Vec<Generation>>> =
    BackendLocal::new(RefCell::new(Vec::new()));
/// Connections that stay open between calls. None is borrowed across a call into PostgreSQL.
static KEPT: BackendLocal<RefCell<Vec<(Oid, Link)>>> = BackendLocal::new(RefCell::new(Vec::new()));

#[inline]
pub fn next_id(shard: Shard) -> i64 {
    let index = shard.number() as usize;
    // A statement that locks nothing new would otherwise never learn that the shard has left.
    invalidation::accept();
    let generation = invalidation::generation();
    if SEEN_HERE.borrow().get(index) != Some(&generation) {
        if let Some(placement) = Placement::of(shard).filter(|row| !row.is_local()) {
            return shards::remember(from_owner(&placement));
        }
        let mut seen = SEEN_HERE.borrow_mut();
        if seen.len() <= index {
            seen.resize(index + 1, Generation::NEVER);
        }
        seen[index] = generation;
    }
    shards::next_id(shard)
}

/// The owner's side: a shard that has left since the coordinator read its map is worth a retry.
pub fn for_coordinator(shard: Shard) -> i64 {
    // An ID that a crash here could repeat must not reach another server.
    steps::commit_durably();
    match Placement::of(shard) {
        Some(placement) if placement.is_local() => shards::next_id(shard),
        Some(_) => handed_over(shard).raise(),
        None => catalog::unknown_shard(shard).raise(),
    }
}

#[inline(never)]
fn from_owner(placement: &Placement) -> i64 {
    let Placement { shard, server, .. } = placement;
    context::require_writable(c"next_id_for()");
    let here = Membership::read().filter(|here| here.server == COORDINATOR);
    let Some(here) = here else { return shards::next_id(*shard) };
    if !placement.is_active() {
        handed_over(*shard).raise();
    }
    let sql =
        format!("SELECT shardid.node_mint({shard}, {})", quote_literal(here.label_of(server)));
    let answer = context::with_own_settings(|| {
        spi::value::<String>(
            "SELECT pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true)",
            &[],
        );
        over_kept_link(server, &sql).unwrap_or_else(|| as_server_owner(server, &sql))
    });
    answer.parse().ok().filter(|id| id::shard(*id) == *shard).unwrap_or_else(|| {
        Error::new(WRONG_STATE, format!("server \"{server}\" gave no ID for shard {shard}")).raise()
    })
}

/// `None` if the current user has no way of their own to the server.
fn over_kept_link(server: &str, sql: &str) -> Option<String> {
    let user = session::user();
    let is_mine = |(owner, link): &(Oid, Link)| *owner == user && link.server == server;
    let kept = KEPT.borrow().iter().find(|kept| is_mine(kept)).map(|(_, link)| link.clone());
    if let Some(link) = kept {
        // The server may have restarted or moved since. An ID minted in vain does no harm.
        match link.quick_value(sql) {
            Ok(answer) => return answer,
            Err(failure) if failure.is(RETRY) => failure.raise(),
            Err(failure) => {
                KEPT.borrow_mut().retain(|kept| !is_mine(kept));
                link.close().ok();
                failure.unless_cancelled();
            }
        }
    }
    let is_mapped = spi::holds(
        "SELECT has_server_privilege(srvid, 'USAGE') FROM pg_user_mappings
         WHERE srvname::text = $1 AND usename IN (current_user, 'public')",
        &[server.into()],
    );
    if !is_mapped {
        return None;
    }
    Link::connect(server, |link| KEPT.borrow_mut().push((user, link.clone())))
        .and_then(|link| link.quick_value(sql))
        .unwrap_or_else(|failure| failure.raise())
}

/// Minting needs no right but `EXECUTE`, so any role may borrow the owner's login for this one
/// statement. The connection ends with it, or the role could send others.
fn as_server_owner(server: &str, sql: &str) -> String {
    foreign::require_server(server);
    let owner = spi::value(
        "SELECT srvowner FROM pg_foreign_server WHERE srvname::text = $1",
        &[server.into()],
    );
    let query =
        format!("SELECT id FROM {}.dblink($1, $2) AS minted(id text)", foreign::dblink_schema());
    let ask = || spi::value::<String>(&query, &[server.into(), sql.into()]);
    attempt(|| context::as_role(owner.unwrap_or_else(session::user), ask))
        .unwrap_or_else(|failure| failure.about(&format!("server \"{server}\"")).raise())
        .unwrap_or_default()
}
