//! `rebalance` and `drain`. The plan is made anew before each group of moves, so there is none to store.

use std::collections::HashMap;

use shardid_core::id::Shard;
use shardid_core::rebalance::{self, Holding, Transfer};
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, INVALID_ARGUMENT, WRONG_STATE};
use shardid_pg::spi;

use crate::catalog::{Move, Server, map, servers};
use crate::cluster::moves;
use crate::cluster::shards::stats;

pub struct Planned {
    pub shard: Shard,
    pub source: ServerName,
    pub target: ServerName,
}

pub enum Goal {
    EvenShards,
    EvenBytes,
    Drain(ServerName),
}

impl Goal {
    pub fn balancing(typed: &str) -> Self {
        match typed.to_lowercase().as_str() {
            "shards" => Self::EvenShards,
            "bytes" => Self::EvenBytes,
            _ => Error::new(INVALID_ARGUMENT, format!("cannot balance by \"{typed}\""))
                .hint("Use 'shards' or 'bytes'.")
                .raise(),
        }
    }
}

pub fn plan(goal: &Goal) -> Vec<Planned> {
    let mut owned = map::shards_by_server();
    let others = Server::all();
    // A coordinator that holds no shards is left so, unless there is nowhere else.
    let local_takes_part =
        owned.contains_key(&ServerName::LOCAL) || others.iter().all(|it| it.is_drained);
    let members = others.into_iter().map(|it| (it.name, !it.is_drained));
    let (names, holdings): (Vec<ServerName>, Vec<Holding>) =
        ([(ServerName::LOCAL, local_takes_part)].into_iter())
            .chain(members)
            .map(|(name, takes_part)| {
                let shards = owned.remove(&name).unwrap_or_default();
                (name, Holding { shards, takes_part })
            })
            .unzip();
    let transfers = match goal {
        Goal::EvenShards => rebalance::even_out(&holdings),
        Goal::EvenBytes => {
            let sizes: HashMap<Shard, i64> =
                stats::all().into_iter().map(|it| (it.shard, it.bytes)).collect();
            rebalance::even_out_bytes(&holdings, |shard| sizes.get(&shard).copied().unwrap_or(0))
        }
        Goal::Drain(server) => (names.iter().position(|name| name == server))
            .map_or_else(Vec::new, |drained| rebalance::drain(&holdings, drained)),
    };
    let name = |Transfer { shard, from, to }| Planned {
        shard,
        source: names[from].clone(),
        target: names[to].clone(),
    };
    transfers.into_iter().map(name).collect()
}

/// The move to drive next: one that was interrupted, or else the plan's first group.
pub fn begin_next(goal: &Goal) -> Option<i32> {
    if let Some(Move { shard, target, .. }) = Move::unfinished().first() {
        return moves::begin(*shard, target);
    }
    let plan = plan(goal);
    let Planned { source, target, .. } = plan.first()?;
    pgrx::notice!("shards left to move: {}", plan.len());
    let alike = plan.iter().filter(|it| it.source == *source && it.target == *target);
    Some(moves::begin_group(&alike.map(|it| it.shard).collect::<Vec<_>>(), source, target))
}

pub fn begin_drain(server: &str) -> ServerName {
    let server = servers::resolve(server);
    spi::run(
        "UPDATE shardid.servers SET drained = true WHERE name = $1",
        &[server.as_str().into()],
    );
    if map::shards_by_server().contains_key(&server)
        && plan(&Goal::Drain(server.clone())).is_empty()
    {
        Error::new(WRONG_STATE, format!("cannot drain server \"{server}\": no other takes shards"))
            .hint("Add one: SELECT shardid.add_server(name, host, port);")
            .raise();
    }
    server
}
