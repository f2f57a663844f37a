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

/// Brings the servers that take part within a twentieth of their mean size, or as near as whole
/// shards allow, and empties the others. No server both gives and takes, so any part of the plan helps.
pub fn even_out_bytes(servers: &[Holding], bytes: impl Fn(Shard) -> i64) -> Vec<Transfer> {
    let mut kept: Vec<Vec<(i64, Shard)>> = (servers.iter())
        .map(|server| server.shards.iter().map(|shard| (bytes(*shard), *shard)).collect())
        .collect();
    let mut loads: Vec<i64> = kept.iter().map(|it| it.iter().map(|it| it.0).sum()).collect();
    let members = servers.iter().filter(|it| it.takes_part).count().max(1);
    let mean = loads.iter().sum::<i64>() / members as i64;
    let (mut gives, mut takes) = (vec![false; servers.len()], vec![false; servers.len()]);
    let (mut plan, mut moved) = (Vec::new(), 0);
    loop {
        let takers = (0..servers.len()).filter(|it| servers[*it].takes_part && !gives[*it]);
        let Some(to) = takers.min_by_key(|it| loads[*it]) else { break };
        let offer = |from: usize| {
            let (gap, shards) = (loads[from] - loads[to], kept[from].iter().enumerate());
            if !servers[from].takes_part {
                return shards.max_by_key(|(_, it)| it.0).map(|(place, _)| (from, place));
            }
            let wanted = (gap / 2).min(mean - loads[to]);
            let helps = |size: i64| gap > mean / 20 && size > 0 && size < gap - gap / 10;
            let best =
                shards.filter(|(_, it)| helps(it.0)).min_by_key(|(_, it)| (it.0 - wanted).abs());
            best.map(|(place, _)| (from, place))
        };
        let mut givers: Vec<usize> = (0..servers.len()).filter(|it| !takes[*it]).collect();
        givers.sort_by_key(|it| (servers[*it].takes_part, Reverse(loads[*it])));
        let Some((from, place)) = givers.into_iter().find_map(offer) else { break };
        let (size, shard) = kept[from].remove(place);
        (loads[from], loads[to], moved) = (loads[from] - size, loads[to] + size, moved + size);
        (gives[from], takes[to]) = (true, true);
        plan.push(Transfer { shard, from, to });
    }
    // Beside one huge shard, moving all the tiny ones would help, but by nothing that matters.
    if moved < mean / 100 {
        plan.retain(|it| !servers[it.from].takes_part);
    }
    plan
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
