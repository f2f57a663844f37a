//! `rebalance` and `drain`. The plan is made anew before each move, so there is none to store.

use shardid_core::id::Shard;
use shardid_core::rebalance::{self, Holding, Transfer};
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi;

use crate::catalog::{Move, Server, map, servers};
use crate::cluster::moves;

pub struct Planned {
    pub shard: Shard,
    pub source: ServerName,
    pub target: ServerName,
}

/// The moves that empty `drained`, or without it, those that even out the servers.
pub fn plan(drained: Option<&ServerName>) -> Vec<Planned> {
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
    let transfers = match names.iter().position(|name| Some(name) == drained) {
        Some(drained) => rebalance::drain(&holdings, drained),
        None => rebalance::even_out(&holdings),
    };
    let name = |Transfer { shard, from, to }| Planned {
        shard,
        source: names[from].clone(),
        target: names[to].clone(),
    };
    transfers.into_iter().map(name).collect()
}

/// The move to drive next: one that was interrupted, or else the first of the plan.
pub fn begin_next(drained: Option<&ServerName>) -> Option<i32> {
    if let Some(Move { shard, target, .. }) = Move::unfinished().first() {
        return moves::begin(*shard, target);
    }
    let plan = plan(drained);
    let Planned { shard, target, .. } = plan.first()?;
    pgrx::notice!("shards left to move: {}", plan.len());
    moves::begin(*shard, target)
}

pub fn begin_drain(server: &str) -> ServerName {
    let server = servers::resolve(server);
    spi::run(
        "UPDATE shardid.servers SET drained = true WHERE name = $1",
        &[server.as_str().into()],
    );
    if map::shards_by_server().contains_key(&server) && plan(Some(&server)).is_empty() {
        Error::new(WRONG_STATE, format!("cannot drain server \"{server}\": no other takes shards"))
            .hint("Add one: SELECT shardid.add_server(name, host, port);")
            .raise();
    }
    server
}
