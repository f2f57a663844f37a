//! Keeping `next_id_in` off the node numbers that pools lend, and that Citus workers have.

use std::cell::RefCell;

use shardid_core::layout::{DEFAULT, Layout};
use shardid_pg::BackendLocal;
use shardid_pg::error::{Error, WRONG_STATE};

use super::names;
use crate::catalog::nodes::{self, Claim, Pool};
use crate::pg::invalidation::{self, Generation};

type Reservation = (Layout, Claim);

/// Never borrowed across a call into PostgreSQL.
static CACHED: BackendLocal<RefCell<(Generation, Vec<Reservation>)>> =
    BackendLocal::new(RefCell::new((Generation::NEVER, Vec::new())));

#[inline]
pub fn require_unreserved(name: &str, layout: Layout, node: i64) {
    // A statement that locks nothing new would otherwise never learn of a new pool.
    invalidation::accept();
    if CACHED.borrow().0 != invalidation::generation() {
        refill();
    }
    let obstacle = (CACHED.borrow().1.iter())
        .find(|(of, claim)| *of == layout && claim.nodes.contains(&node))
        .map(|(_, claim)| claim.to_string());
    if let Some(claim) = obstacle {
        Error::new(
            WRONG_STATE,
            format!("cannot mint for node {node} of layout \"{name}\": {claim}"),
        )
        .detail("Whoever holds that number would mint the same IDs.")
        .hint("Use another node.")
        .raise();
    }
}

#[cold]
fn refill() {
    let generation = invalidation::generation();
    let pools = Pool::all()
        .into_iter()
        .filter_map(|pool| Some((names::find(pool.layout.as_ref()?)?, pool.into_claim())));
    let workers = nodes::citus_workers().filter_map(|claim| Some((names::find(DEFAULT)?, claim)));
    let claims = pools.chain(workers).collect();
    CACHED.replace((generation, claims));
}
