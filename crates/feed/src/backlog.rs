//! How far behind the workers are.

use shardid_core::id::{self, Shard};
use shardid_core::server::ServerName;
use shardid_pg::error::Error;
use shardid_pg::subtransaction::attempt;

use crate::ids;
use crate::shards::Shards;
use crate::statement::Statement;

pub struct Backlog {
    pub events: i64,
    /// Of the oldest event; zero if there is none.
    pub age_ms: i64,
}

/// A server that cannot be read gives a warning, since that is when the others matter most.
pub fn by_server(shards: &Shards) -> Vec<(ServerName, Option<Backlog>)> {
    let measure = |(server, its_shards): (ServerName, Vec<Shard>)| {
        (server, of(shards, &its_shards).map_err(Error::warn).ok())
    };
    shards.by_server().into_iter().map(measure).collect()
}

fn of(shards: &Shards, among: &[Shard]) -> Result<Backlog, Error> {
    const QUEUE: Statement<(i64, Option<i64>)> =
        Statement::reading(|shard| format!("SELECT count(*), min(id) FROM {shard}.feed_events"));
    let now_ms = ids::now_ms();
    let mut backlog = Backlog { events: 0, age_ms: 0 };
    for (events, oldest) in attempt(|| shards.gather_from(&QUEUE, among, &[]))? {
        backlog.events += events;
        let age_ms = oldest.map_or(0, |oldest| now_ms - id::milliseconds(oldest));
        backlog.age_ms = backlog.age_ms.max(age_ms);
    }
    Ok(backlog)
}
