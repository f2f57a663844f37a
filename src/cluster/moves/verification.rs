//! Step `verifying`: comparing the two copies row for row, while writes go on.

use shardid_core::state::MoveStep;

use super::objects::{self, Kind};
use super::{endpoints, fence, gate, lag, schema_copy, subscription};
use crate::catalog::Move;
use crate::cluster::lock_retry;
use crate::cluster::rpc::{self, Connection, Query, calls};

const SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1";

pub fn verify(current: &Move) -> MoveStep {
    let (source, target) = (endpoints::source(current), endpoints::target(current));
    fence::lift(&source, current.shard);
    if !subscription::is_copied(&target, current) {
        return MoveStep::Copying;
    }
    schema_copy::require_alike(current, &source, &target);
    gate::require_all(&source, current);
    let tables = objects::names_of(Kind::Table, &source, current);
    let checksums: Vec<_> = tables.iter().map(|table| checksum(&source, table)).collect();
    if !lag::is_short(current, &source, &target) || !take_equal_snapshots(current, &source, &target)
    {
        return MoveStep::Verifying;
    }
    let mut rows = 0;
    for (table, query) in tables.iter().zip(&checksums) {
        let sums = rpc::in_parallel(&[(&source, query), (&target, query)]);
        if sums[0] != sums[1] {
            let [here, there] = [&sums[0], &sums[1]]
                .map(|(count, sum)| format!("{count} rows with checksum {sum}"));
            current
                .refusal(&format!("the copy of table {table} differs"))
                .detail(format!("The source has {here}, and the target {there}."))
                .hint(format!("Run: {}", current.remedy()))
                .raise();
        }
        rows += sums[0].0;
    }
    source.run("COMMIT");
    target.run("COMMIT");
    make_ready_for_queries(current, &source, &target);
    current.report(&format!("{rows} rows are verified"));
    MoveStep::Switching
}

/// A query that counts and sums a table's rows. The columns may be in another order on each side.
fn checksum(source: &Connection, table: &str) -> Query<(i64, String)> {
    let columns: Vec<String> = source.rows(
        "SELECT quote_ident(attname) FROM pg_attribute
         WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attname",
        &[table.into()],
    );
    Query::new(format!(
        "SELECT count(*), coalesce(sum(hashtextextended(ROW({})::text COLLATE \"C\", 0)), 0)::text FROM ONLY {table}",
        columns.join(", ")
    ))
}

/// Holds the writers just until each side has a snapshot of the same rows.
fn take_equal_snapshots(current: &Move, source: &Connection, target: &Connection) -> bool {
    lock_retry::retry(&format!("shard {}", current.shard), |timeout| {
        shardid_remote::scope(|| {
            // Should this coordinator hang, the source lets its writers go by itself.
            let holder = Connection::separate(&current.source);
            holder.run(&format!(
                "SET idle_in_transaction_session_timeout = '10s'; BEGIN; {}; {}",
                timeout.statement(),
                calls::hold(current.shard).sql
            ));
            let has_caught_up = lag::catches_up(current, source, target);
            if has_caught_up {
                source.run(SNAPSHOT);
                target.run(SNAPSHOT);
            }
            holder.run("COMMIT");
            has_caught_up
        })
    })
}

/// Replication carries neither statistics nor the rows of materialized views.
fn make_ready_for_queries(current: &Move, source: &Connection, target: &Connection) {
    for kind in [Kind::Table, Kind::PartitionedTable] {
        for table in objects::names_of(kind, target, current) {
            target.run(&format!("ANALYZE {table}"));
        }
    }
    let relations = objects::relations(source, current);
    for view in relations.iter().filter(|it| it.kind == Kind::MaterializedView && it.is_populated) {
        target
            .run(&format!("SET LOCAL row_security = on; REFRESH MATERIALIZED VIEW {}", view.name));
    }
}
