//! Scripts with statements that cannot run in a transaction, such as `CREATE INDEX CONCURRENTLY`.
//! They run a shard at a time over a connection of their own, and each part is recorded.

use std::time::{Duration, Instant};

use pgrx::PgSqlErrorCode::ERRCODE_DUPLICATE_TABLE;
use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_pg::context;
use shardid_pg::error::{Error, UNKNOWN_OBJECT};
use shardid_pg::subtransaction::attempt;

use super::progress::Version;
use super::script::Part;
use super::shard;
use crate::catalog::{Migration, Script};
use crate::cluster::rpc::{Connection, calls};
use crate::cluster::step;
use crate::pg::parser::Kind;

/// How long a step goes on starting new shards.
const STEP: Duration = Duration::from_secs(2);

/// Applies the script to some of one server's shards, and says to how many.
pub fn apply_batch(
    server: &ServerName,
    migration: &Migration,
    parts: &[Part],
    may_rewrite: bool,
) -> usize {
    // A build in this database would wait for our snapshot, while we wait for the build.
    context::stand_aside_for_index_builds();
    // It would also wait for the snapshot of whoever waits for this lock. Our turn keeps other long work out.
    step::unlock_cluster();
    let (connection, start) = (Connection::separate(server), Instant::now());
    // A coordinator that died may have left a part running, so the record is read once that has ended.
    connection.call(&calls::settle());
    let due =
        Version::all_on(&connection).into_iter().filter(|it| it.version == migration.version - 1);
    let in_time = due.enumerate().take_while(|(index, _)| *index == 0 || start.elapsed() < STEP);
    in_time.map(|(_, due)| apply(&connection, &due, migration, parts, may_rewrite)).count()
}

fn apply(
    connection: &Connection,
    due: &Version,
    migration: &Migration,
    parts: &[Part],
    may_rewrite: bool,
) {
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
        let script = migration.script.with_text(&part.sql);
        if part.kind == Kind::Ordinary {
            let run = calls::run(shard, &migration.name, &script.to_string(), may_rewrite);
            connection.run(&format!(
                "{}; {}; {}",
                calls::settle().sql,
                run.sql,
                record(index + 1, false)
            ));
            continue;
        }
        // The statement and the record of it cannot commit together. If we were stopped between
        // them, the index is half built, or already there, or already gone.
        let was_tried = due.in_doubt && index == due.parts;
        if was_tried {
            drop_invalid_indexes(connection, shard);
        }
        connection.run(&record(index, true));
        match run_alone(connection, shard, &script) {
            Ok(()) => {}
            Err(error)
                if was_tried && (error.is(ERRCODE_DUPLICATE_TABLE) || error.is(UNKNOWN_OBJECT)) => {
            }
            Err(error) => {
                // If this fails too, the next try tidies up.
                _ = attempt(|| {
                    drop_invalid_indexes(connection, shard);
                    connection.run(&record(index, false));
                });
                error.about(&shard::failed(&migration.name, shard)).raise();
            }
        }
        connection.run(&record(index + 1, false));
    }
}

fn run_alone(connection: &Connection, shard: Shard, script: &Script) -> Result<(), Error> {
    let home: String = connection.row(
        "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'shardid'",
        &[],
    );
    connection.run(&format!("{}{}", script.settings, shard::entering(shard, &home)));
    let outcome = connection.try_run(&script.text);
    let left = connection.try_run("SET search_path = pg_catalog, pg_temp");
    outcome.and(left)
}

fn drop_invalid_indexes(connection: &Connection, shard: Shard) {
    let invalid: Vec<String> = connection.rows(
        "SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class c ON c.oid = indexrelid
         WHERE NOT indisvalid AND relkind = 'i' AND relnamespace = to_regnamespace($1)",
        &[(&shard.schema_name()).into()],
    );
    for index in invalid {
        connection.run(&format!("DROP INDEX CONCURRENTLY IF EXISTS {index}"));
    }
}
