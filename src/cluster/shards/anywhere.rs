//! Minting on a shard chosen evenly.

use std::cell::RefCell;
use std::rc::Rc;

use rand::seq::IndexedRandom;
use shardid_core::id::Shard;
use shardid_pg::BackendLocal;
use shardid_pg::error::RETRY;
use shardid_pg::subtransaction::attempt;

use super::minting;
use crate::catalog::{Membership, Placement};
use crate::pg::invalidation::{self, Generation};

/// Never borrowed across a call into PostgreSQL.
static CACHED: BackendLocal<RefCell<Option<Rc<Choice>>>> = BackendLocal::new(RefCell::new(None));

/// The choice is random. Taking turns would give two tables that mint alternately half the shards each.
pub fn next_id() -> i64 {
    let choice = Choice::current();
    let shard = pick(&choice.shards);
    if !choice.can_move || choice.shards.len() == 1 {
        return minting::next_id(shard);
    }
    match attempt(|| minting::next_id(shard)) {
        Ok(id) => id,
        // Only its owner knew that the shard is being handed over, and any other will do.
        Err(error) if error.is(RETRY) => {
            let others: Vec<Shard> =
                choice.shards.iter().copied().filter(|other| *other != shard).collect();
            minting::next_id(pick(&others))
        }
        Err(error) => error.raise(),
    }
}

fn pick(shards: &[Shard]) -> Shard {
    *shards.choose(&mut rand::rng()).expect("there is always a choice")
}

struct Choice {
    generation: Generation,
    /// Never empty.
    shards: Vec<Shard>,
    can_move: bool,
}

impl Choice {
    fn current() -> Rc<Self> {
        invalidation::accept();
        let generation = invalidation::generation();
        if let Some(choice) = CACHED.borrow().as_ref().filter(|it| it.generation == generation) {
            return choice.clone();
        }
        let choice = Rc::new(Self::read(generation));
        CACHED.replace(Some(choice.clone()));
        choice
    }

    fn read(generation: Generation) -> Self {
        let membership = Membership::read();
        let reaches_others = membership.as_ref().is_none_or(Membership::is_coordinator);
        let mut map = Placement::all();
        map.retain(|row| reaches_others || row.is_local());
        let mut shards: Vec<Shard> =
            map.iter().filter(|row| row.is_active()).map(|row| row.shard).collect();
        if shards.is_empty() {
            // That is the built-in generator, or else a shard whose error says what is wrong.
            shards.push(map.first().map_or(Shard::ZERO, |row| row.shard));
        }
        Self { generation, shards, can_move: membership.is_some() }
    }
}
