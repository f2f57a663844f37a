//! `distribute_shards`: handing the shards' schemas to Citus, a batch at a time.

use shardid_core::id::Shard;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::{plan, spi, subtransaction};

use crate::catalog::{Config, Move, Placement, Router, Server};
use crate::citus::{publishing, schemas};
use crate::cluster::{batch, migrations, step};

const ACTION: &str = "distribute the shards";

/// Does one batch, and says whether more remains.
pub fn step(can_commit: bool) -> bool {
    step::begin(ACTION);
    let map = Placement::all();
    require_ready(&map);
    step::require_commits(can_commit, ACTION);
    publishing::publish();

    let done = schemas::distributed();
    let left: Vec<Shard> =
        map.iter().map(|row| row.shard).filter(|it| done.binary_search(it).is_err()).collect();
    let count = batch::run(&left, |shard| {
        subtransaction::about(&format!("cannot distribute shard {shard}"), || {
            schemas::distribute(shard)
        });
    });
    pgrx::notice!("{} of {} shards are distributed", map.len() - left.len() + count, map.len());
    count < left.len()
}

fn require_ready(map: &[Placement]) {
    let refuse = |reason: &str, hint: &str| -> ! {
        Error::new(WRONG_STATE, format!("cannot {ACTION}: {reason}")).hint(hint).raise()
    };
    if !schemas::are_supported() {
        refuse(
            "this database does not have Citus 12 or later",
            "Run CREATE EXTENSION citus, and add its workers.",
        );
    }
    if let Some(Server { name, .. }) = Server::all().first() {
        let name = spi::quote_literal(name);
        let hint = format!(
            "Bring its shards here first: CALL shardid.drain({name}); SELECT shardid.remove_server({name});"
        );
        refuse(&format!("it has data server {name}"), &hint);
    }
    match Config::read().shard_count {
        Some(count) if map.len() < count as usize => refuse(
            "they are not all created",
            &format!("Finish: CALL shardid.create_shards({count});"),
        ),
        _ if map.is_empty() => {
            refuse("there are none", "Create them, as in: CALL shardid.create_shards(2000);")
        }
        _ => {}
    }
    if let Some(router) = Router::all().first() {
        refuse(
            &format!("router \"{}\" is in the way", router.name),
            &format!("Run: {}", router.drop_command()),
        );
    }
    if spi::holds(
        "SELECT to_regclass($1 || '.feed_posts') IS NOT NULL",
        &[map[0].shard.schema_name().into()],
    ) {
        refuse(
            "they have the tables of shardid_feed, which does not run on Citus's distributed schemas",
            "Spread them with shardid.add_server and shardid.rebalance instead.",
        );
    }
    if let Some(name) = truncating_publication() {
        refuse(
            &format!(
                "the subscribers of publication {name} would lose their rows when the tables here are emptied"
            ),
            &format!(
                "First run: ALTER PUBLICATION {name} SET (publish = 'insert, update, delete'); Later changes are made on the workers, so subscribe to those."
            ),
        );
    }
    Move::require_none_unfinished(ACTION);
    migrations::require_none_unfinished(ACTION);
}

fn truncating_publication() -> Option<String> {
    const FIND: &str = "
        SELECT quote_ident(pubname) FROM pg_publication JOIN pg_publication_tables USING (pubname)
        WHERE pubtruncate AND schemaname ~ '^shard_[0-9]{4}$' LIMIT 1";
    plan::query(FIND, &[]).pop()
}
