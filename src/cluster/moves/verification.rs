//! Comparing the two copies row for row, while writes go on.

use super::{Move, Step};
use crate::cluster::node::{self, Node};
use crate::cluster::{link, patience};

const SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1";

/// For each table, a query that counts and sums its rows. The columns may be in another order on each side.
const CHECKSUMS: &str = "
    SELECT name, format(
        'SELECT count(*) || '' rows with checksum '' || coalesce(sum(hashtextextended(ROW(%s)::text COLLATE \"C\", 0)), 0)
         FROM ONLY %s',
        (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attname) FROM pg_attribute
         WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped), name) AS query
    FROM relations WHERE relkind = 'r'";

pub fn verify(current: &Move) -> Step {
    let (source, target) = (current.at_source(), current.at_target());
    current.lift_fence(&source);
    if !current.is_copied(&target) {
        return Step::Copying;
    }
    current.require_alike(&source, &target);
    current.require_gates(&source);
    let tables =
        source.rows(&current.query(CHECKSUMS), |row| (row.text("name"), row.text("query")));
    if !current.is_close_behind(&source, &target)
        || !take_equal_snapshots(current, &source, &target)
    {
        return Step::Verifying;
    }
    let mut rows = 0;
    for (table, query) in &tables {
        let sums = node::in_parallel(&[(&source, query.clone()), (&target, query.clone())]);
        let [here, there] = [0, 1].map(|side| sums[side].as_deref().unwrap_or_default());
        if here != there {
            current
                .refusal(&format!("the copy of table {table} differs"))
                .detail(format!("The source has {here}, and the target {there}."))
                .hint(format!("Run: {}", current.remedy()))
                .raise();
        }
        rows += here.split(' ').next().and_then(|count| count.parse::<u64>().ok()).unwrap_or(0);
    }
    source.run("COMMIT");
    target.run("COMMIT");
    make_ready_for_queries(current, &source, &target);
    current.report(&format!("{rows} rows are verified"));
    Step::Switching
}

/// Holds the writers just until each side has a snapshot of the same rows.
fn take_equal_snapshots(current: &Move, source: &Node, target: &Node) -> bool {
    patience::persist(&format!("shard {}", current.shard), |wait| {
        link::scope(|| {
            // Should this driver hang, the source lets its writers go by itself.
            let holder = Node::connect(&current.source);
            holder.run(&format!(
                "SET idle_in_transaction_session_timeout = '10s'; BEGIN; {}; SELECT shardid.node_hold({})",
                wait.setting(),
                current.shard
            ));
            let is_level = current.is_level(source, target);
            if is_level {
                source.run(SNAPSHOT);
                target.run(SNAPSHOT);
            }
            holder.run("COMMIT");
            is_level
        })
    })
}

/// Replication carries neither statistics nor the rows of materialized views.
fn make_ready_for_queries(current: &Move, source: &Node, target: &Node) {
    for table in ['r', 'p'].into_iter().flat_map(|kind| current.relations(target, kind)) {
        target.run(&format!("ANALYZE {table}"));
    }
    let populated =
        "SELECT name AS item FROM relations WHERE relkind = 'm' AND relispopulated ORDER BY oid";
    for view in source.items(&current.query(populated)) {
        target.run(&format!("SET LOCAL row_security = on; REFRESH MATERIALIZED VIEW {view}"));
    }
}
