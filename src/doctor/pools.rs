//! Node pools whose holders could mint the same IDs as somebody else.

use shardid_core::id::Shard;
use shardid_core::layout::DEFAULT;
use shardid_pg::spi::{self, quote_literal};

use super::{Finding, Severity};
use crate::catalog::nodes::{self, Pool};

pub fn check() -> Vec<Finding> {
    let examine = |pool: Pool| match pool.layout.clone() {
        None => Some(unreserved(&pool)),
        Some(layout) => overlapping(pool, &layout),
    };
    Pool::all().into_iter().filter_map(examine).collect()
}

fn unreserved(pool: &Pool) -> Finding {
    let (name, size) = (quote_literal(&pool.name), pool.size());
    let quarantine = spi::text(
        "SELECT quarantine::text FROM shardid.node_pools WHERE name = $1",
        &[pool.name.as_str().into()],
    );
    let quarantine = quote_literal(quarantine.unwrap_or_default());
    let room = nodes::highest_room(DEFAULT, size, Shard::LIMIT)
        .map_or("a smaller size".into(), |first| format!("first_node => {first}"));
    Finding::new(
        Severity::Warning,
        format!("node pool {}", pool.name),
        "it has no layout, so its numbers are not reserved: in the default layout they collide with shards, from shard 0",
        format!(
            "SELECT shardid.create_node_pool({name}, {size}, {quarantine}, layout => 'twitter'); \
             -- naming the layout that its holders mint in. If that is the default, move them to a new pool \
             with layout => 'default' and {room}, and delete this one"
        ),
    )
}

/// Only an edit of the tables can cause this.
fn overlapping(pool: Pool, layout: &str) -> Option<Finding> {
    let (subject, name) = (format!("node pool {}", pool.name), quote_literal(&pool.name));
    let obstacle = nodes::obstacle(layout, &pool.into_claim())?;
    Some(Finding::new(
        Severity::Error,
        subject,
        format!("its numbers collide in layout \"{layout}\": {obstacle}"),
        format!(
            "DELETE FROM shardid.pool_nodes WHERE pool = {name}; DELETE FROM shardid.node_pools WHERE name = {name}; \
             -- once its holders have moved to a new pool"
        ),
    ))
}
