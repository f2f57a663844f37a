//! The fewest moves that even out the servers.

use std::cmp::Reverse;

use crate::id::Shard;

pub struct Holding {
    pub shards: Vec<Shard>,
    /// Whether the server is to have shards.
    pub takes_part: bool,
}

/// Servers are named by their place in the list of holdings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub shard: Shard,
    pub from: usize,
    pub to: usize,
}

/// Leaves the servers that take part within one shard of each other, and the others empty.
pub fn even_out(servers: &[Holding]) -> Vec<Transfer> {
    let mut members: Vec<usize> = (0..servers.len()).filter(|it| servers[*it].takes_part).collect();
    // The odd shards stay with the fullest servers, which saves a move for each.
    members.sort_by_key(|it| Reverse(servers[*it].shards.len()));
    let total: usize = servers.iter().map(|server| server.shards.len()).sum();
    let mut kept = vec![0; servers.len()];
    for (rank, server) in members.iter().enumerate() {
        kept[*server] = total / members.len() + usize::from(rank < total % members.len());
    }
    shed(servers, &kept)
}

/// Empties one server, and moves nothing else.
pub fn drain(servers: &[Holding], drained: usize) -> Vec<Transfer> {
    let mut kept: Vec<usize> = servers.iter().map(|server| server.shards.len()).collect();
    kept[drained] = 0;
    shed(servers, &kept)
}

/// Gives each shard beyond its server's `kept` to the emptiest server that sheds none.
fn shed(servers: &[Holding], kept: &[usize]) -> Vec<Transfer> {
    let mut takers: Vec<(usize, usize)> = (servers.iter().enumerate())
        .filter(|(index, server)| server.takes_part && server.shards.len() <= kept[*index])
        .map(|(index, server)| (server.shards.len(), index))
        .collect();
    let surplus = (servers.iter().enumerate()).flat_map(|(from, server)| {
        server.shards.iter().skip(kept[from]).map(move |it| (*it, from))
    });
    surplus
        .map_while(|(shard, from)| {
            let (load, to) = takers.iter_mut().min()?;
            *load += 1;
            Some(Transfer { shard, from, to: *to })
        })
        .collect()
}
