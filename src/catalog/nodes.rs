//! Which numbers of a layout's node field are taken, and by what. Two that mint for one number repeat IDs.

use std::fmt;
use std::ops::RangeInclusive;

use shardid_core::layout::DEFAULT;

use super::citus;
use super::config::Config;
use super::map::Placement;
use super::tables::table;
use crate::pg::{attribute, scan};

pub struct Claim {
    pub nodes: RangeInclusive<i64>,
    pub holder: Holder,
}

#[derive(PartialEq)]
pub enum Holder {
    Shards,
    Pool(String),
    CitusWorker,
}

/// Whoever adds a claim holds `map::lock` from before reading this.
pub fn taken(layout: &str) -> Vec<Claim> {
    let mut claims = Vec::new();
    if layout == DEFAULT {
        claims.extend(shards().into_iter().map(|nodes| Claim { nodes, holder: Holder::Shards }));
        claims.extend(citus_workers());
    }
    let pools = Pool::all().into_iter().filter(|pool| pool.layout.as_deref() == Some(layout));
    claims.extend(pools.map(Pool::into_claim));
    claims
}

/// All are in layout `default`.
pub fn citus_workers() -> impl Iterator<Item = Claim> {
    let numbers = citus::worker_numbers().into_iter().map(|it| i64::from(it.number()));
    numbers.map(|number| Claim { nodes: number..=number, holder: Holder::CitusWorker })
}

/// A fixed count promises every shard below it, and shard 0 mints even with no row in the map.
fn shards() -> Vec<RangeInclusive<i64>> {
    if let Some(count) = Config::read().shard_count {
        return Vec::from([0..=count - 1]);
    }
    let mapped = Placement::all().into_iter().map(|row| i64::from(row.shard.number()));
    [0].into_iter().chain(mapped).map(|shard| shard..=shard).collect()
}

/// The first claim on any of the wanted numbers, other than the same holder's.
pub fn obstacle(layout: &str, wanted: &Claim) -> Option<Claim> {
    taken(layout).into_iter().find(|it| it.holder != wanted.holder && it.overlaps(&wanted.nodes))
}

/// Where the highest free run of `size` numbers below `limit` begins. Shards grow from the other end.
pub fn highest_room(layout: &str, size: i64, limit: i64) -> Option<i64> {
    let mut claims = taken(layout);
    claims.sort_by_key(|claim| -claim.nodes.end());
    let mut first = limit - size;
    for claim in claims {
        if claim.overlaps(&(first..=first + size - 1)) {
            first = claim.nodes.start() - size;
        }
    }
    (first >= 0).then_some(first)
}

impl Claim {
    fn overlaps(&self, nodes: &RangeInclusive<i64>) -> bool {
        self.nodes.start() <= nodes.end() && nodes.start() <= self.nodes.end()
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, last) = (self.nodes.start(), self.nodes.end());
        match &self.holder {
            Holder::Shards if first == last => {
                write!(formatter, "shard {first} has number {first}")
            }
            Holder::Shards => write!(formatter, "shards have numbers {first} to {last}"),
            Holder::CitusWorker => write!(formatter, "a Citus worker has number {first}"),
            Holder::Pool(name) => {
                write!(formatter, "node pool \"{name}\" has numbers {first} to {last}")
            }
        }
    }
}

/// A row of `node_pools`.
pub struct Pool {
    pub name: String,
    /// With none, its numbers are reserved nowhere.
    pub layout: Option<String>,
    pub nodes: RangeInclusive<i64>,
}

impl Pool {
    pub fn all() -> Vec<Self> {
        let table = table(c"node_pools");
        scan::all(table, |row| {
            // Release 0.1.0's table, until the extension is updated, has neither column.
            let (layout, first) = if attribute::exists(table, c"layout") {
                (row.nullable_text("layout"), row.get::<i32>("first_node").into())
            } else {
                (None, 0)
            };
            let size = i64::from(row.get::<i32>("size"));
            Self { name: row.text("name"), layout, nodes: first..=first + size - 1 }
        })
    }

    pub fn size(&self) -> i64 {
        self.nodes.end() - self.nodes.start() + 1
    }

    pub fn into_claim(self) -> Claim {
        Claim { nodes: self.nodes, holder: Holder::Pool(self.name) }
    }
}
