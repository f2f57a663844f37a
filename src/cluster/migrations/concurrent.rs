//! Scripts with statements that cannot run in a transaction, such as `CREATE INDEX CONCURRENTLY`.
//! They run a shard at a time over a connection of their own, and each part is recorded.

use std::time::{Duration, Instant};

use pgrx::PgSqlErrorCode::{ERRCODE_DUPLICATE_TABLE, ERRCODE_UNDEFINED_OBJECT};
use shardid_core::id::Shard;

use super::script::Part;
use super::{Migration, Version, shard};
use crate::cluster::node::Node;
use crate::pg::context;
use crate::pg::failure::{Failure, attempt};
use crate::pg::parser::Kind;
use crate::spi::quote_literal;

/// How long a step goes on starting new shards.
const STEP: Duration = Duration::from_secs(2);

/// Applies the script to some of one server's shards, and says to how many.
pub fn apply_batch(
    server: &str,
    migration: &Migration,
    parts: &[Part],
    may_rewrite: bool,
) -> usize {
    // A build in this database would wait for our snapshot, while we wait for the build.
    context::stand_aside_for_index_builds();
    let (node, start) = (Node::connect(server), Instant::now());
    // A driver that died may have left a part running, so the record is read once that has ended.
    node.value("shardid.node_settle()");
    let due = Version::all_on(&node).into_iter().filter(|it| it.version == migration.version - 1);
    let in_time = due.enumerate().take_while(|(index, _)| *index == 0 || start.elapsed() < STEP);
    in_time.map(|(_, due)| apply(&node, &due, migration, parts, may_rewrite)).count()
}

fn apply(node: &Node, due: &Version, migration: &Migration, parts: &[Part], may_rewrite: bool) {
    let shard = due.shard;
    let record = |done: usize, in_doubt: bool| {
        let (version, done) =
            if done == parts.len() { (migration.version, 0) } else { (due.version, done) };
        format!(
            "INSERT INTO shardid.shard_versions VALUES ({shard}, {version}, {done}, {in_doubt}) ON CONFLICT (shard)
             DO UPDATE SET version = excluded.version, parts = excluded.parts, in_doubt = excluded.in_doubt"
        )
    };
    for (index, part) in parts.iter().enumerate().skip(due.parts) {
        if part.kind == Kind::Ordinary {
            let (name, sql) = (quote_literal(&migration.name), quote_literal(&part.sql));
            node.run(&format!(
                "SELECT shardid.node_settle(); SELECT shardid.node_run({shard}, {name}, {sql}, {may_rewrite}); {}",
                record(index + 1, false)
            ));
            continue;
        }
        // The statement and the record of it cannot commit together. If we were stopped between
        // them, the index is half built, or already there, or already gone.
        let was_tried = due.in_doubt && index == due.parts;
        if was_tried {
            drop_invalid_indexes(node, shard);
        }
        node.run(&record(index, true));
        match run_alone(node, shard, &part.sql) {
            Ok(()) => {}
            Err(failure)
                if was_tried
                    && (failure.is(ERRCODE_DUPLICATE_TABLE)
                        || failure.is(ERRCODE_UNDEFINED_OBJECT)) => {}
            Err(failure) => {
                let tidied = attempt(|| {
                    drop_invalid_indexes(node, shard);
                    node.run(&record(index, false));
                });
                tidied.map_err(Failure::unless_cancelled).ok();
                failure.about(&shard::failed(&migration.name, shard)).raise();
            }
        }
        node.run(&record(index + 1, false));
    }
}

fn run_alone(node: &Node, shard: Shard, statement: &str) -> Result<(), Failure> {
    let home =
        node.value("SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'shardid'");
    node.run(&shard::entering(shard, &home.unwrap_or_default()));
    let outcome = node.try_run(statement);
    let left = node.try_run("SET search_path = pg_catalog, pg_temp");
    outcome.and(left).map(drop)
}

fn drop_invalid_indexes(node: &Node, shard: Shard) {
    let invalid = node.items(&format!(
        "SELECT indexrelid::regclass::text AS item FROM pg_index JOIN pg_class c ON c.oid = indexrelid
         WHERE NOT indisvalid AND relkind = 'i' AND relnamespace = to_regnamespace('{}')",
        shard.schema_name()
    ));
    for index in invalid {
        node.run(&format!("DROP INDEX CONCURRENTLY IF EXISTS {index}"));
    }
}
