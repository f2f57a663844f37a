//! How far behind the workers are.

use crate::error::Error;
use crate::id::{self, Shard};
use crate::pg::transaction;
use crate::queue::SHARDS_PER_TRANSACTION;
use crate::shards::{Shards, Statement};
use crate::value::Row;

pub struct Backlog {
    pub events: i64,
    /// Of the oldest event; zero if there is none.
    pub age_ms: i64,
}

/// A server that cannot be read gives a warning, since that is when the others matter most.
pub fn by_server(shards: &Shards) -> Vec<(String, Option<Backlog>)> {
    let measure = |(server, its_shards): (String, Vec<Shard>)| {
        (server, of(shards, &its_shards).map_err(Error::warn).ok())
    };
    shards.by_server().into_iter().map(measure).collect()
}

fn of(shards: &Shards, among: &[Shard]) -> Result<Backlog, Error> {
    const QUEUE: Statement = Statement::query(
        "SELECT count(*), min(id) FROM {shard}.feed_events",
        "count bigint, oldest bigint",
    );
    let now_ms = id::now_ms();
    let mut backlog = Backlog { events: 0, age_ms: 0 };
    for group in among.chunks(SHARDS_PER_TRANSACTION) {
        for mut row in transaction::glance(|| shards.gather_from(&QUEUE, group, &[]))? {
            backlog.events += row.int();
            let age_ms =
                row.nullable(Row::int).map_or(0, |oldest| now_ms - id::milliseconds(oldest));
            backlog.age_ms = backlog.age_ms.max(age_ms);
        }
    }
    Ok(backlog)
}
