//! Creating a pool, and reserving its numbers.

use std::ops::RangeInclusive;

use pgrx::PgSqlErrorCode::ERRCODE_DUPLICATE_OBJECT;
use shardid_core::layout::DEFAULT;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::{context, spi};

use crate::catalog::nodes::{self, Claim, Holder, Pool};
use crate::catalog::{Server, map};
use crate::cluster::rpc::Connection;
use crate::cluster::shards::membership;
use crate::cluster::step;
use crate::{layouts, rights, time};

/// `nodes` fit the layout. Repeating the call is harmless, and gives a layout to a pool that has none.
pub fn create(name: &str, nodes: RangeInclusive<i64>, quarantine_ms: i64, layout: Option<&str>) {
    rights::require_administrator("create a node pool");
    context::require_writable(c"create_node_pool()");
    step::scope(|| store(name, nodes, quarantine_ms, layout));
}

fn store(name: &str, nodes: RangeInclusive<i64>, quarantine_ms: i64, layout: Option<&str>) {
    if layout.is_some() {
        step::begin("create a node pool in a layout");
        map::lock();
    }
    let wanted = Pool { name: name.into(), layout: layout.map(layouts::reserving_name), nodes };
    if let Some(layout) = &wanted.layout {
        require_free(layout, &wanted);
    }
    let is_new = insert(&wanted, quarantine_ms);
    if !is_new {
        require_same(&wanted, quarantine_ms);
    }
    if let Some(layout) = &wanted.layout {
        spi::run(
            "UPDATE shardid.node_pools SET layout = $2, first_node = $3 WHERE name = $1 AND layout IS NULL",
            &[name.into(), layout.as_str().into(), (*wanted.nodes.start()).into()],
        );
        if layout == DEFAULT {
            for server in Server::all() {
                membership::send_pools(&Connection::to(&server.name));
            }
        }
    }
}

fn require_free(layout: &str, wanted: &Pool) {
    let claim = Claim { nodes: wanted.nodes.clone(), holder: Holder::Pool(wanted.name.clone()) };
    let Some(obstacle) = nodes::obstacle(layout, &claim) else { return };
    let (first, last) = (wanted.nodes.start(), wanted.nodes.end());
    let limit = layouts::named(layout).max_node() + 1;
    let hint = match nodes::highest_room(layout, wanted.size(), limit) {
        Some(free) => format!("There is room at first_node => {free}."),
        None => "Choose a smaller size, or another layout.".into(),
    };
    Error::new(
        WRONG_STATE,
        format!("cannot reserve numbers {first} to {last} of layout \"{layout}\""),
    )
    .detail(format!("They would repeat IDs: {obstacle}."))
    .hint(hint)
    .raise()
}

/// Says whether the name was free. It uses only the columns that release 0.1.0 has too.
fn insert(pool: &Pool, quarantine_ms: i64) -> bool {
    spi::use_fresh_snapshots();
    let query = "
        WITH pool AS (INSERT INTO shardid.node_pools VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING *),
        nodes AS (INSERT INTO shardid.pool_nodes (pool, node) SELECT name, $4 + generate_series(0, size - 1) FROM pool)
        SELECT EXISTS (TABLE pool)";
    let quarantine = time::interval(quarantine_ms);
    spi::holds(
        query,
        &[
            pool.name.as_str().into(),
            pool.size().into(),
            quarantine.into(),
            (*pool.nodes.start()).into(),
        ],
    )
}

fn require_same(wanted: &Pool, quarantine_ms: i64) {
    let name = &wanted.name;
    let existing_quarantine_ms = super::Pool::named(name).quarantine_ms;
    let differs = |existing: &Pool| {
        let layouts = existing.layout.as_ref().zip(wanted.layout.as_ref());
        (&existing.nodes, existing_quarantine_ms) != (&wanted.nodes, quarantine_ms)
            || layouts.is_some_and(|(existing, wanted)| existing != wanted)
    };
    if let Some(existing) = Pool::all().into_iter().find(|it| it.name == *name).filter(differs) {
        let place = existing.layout.as_ref().map_or(String::new(), |layout| {
            format!(" They run from {} in layout \"{layout}\".", existing.nodes.start())
        });
        Error::new(ERRCODE_DUPLICATE_OBJECT, format!("node pool \"{name}\" already exists"))
            .detail(format!(
                "It has {} numbers and a quarantine of {}.{place}",
                existing.size(),
                time::interval(existing_quarantine_ms)
            ))
            .hint("Choose another name.")
            .raise();
    }
}
