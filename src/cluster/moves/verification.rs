//! Step `verifying`: comparing the two copies row for row, while writes go on.

use shardid_core::state::MoveStep;

use super::endpoints::{self, Endpoint};
use super::group::Group;
use super::objects::{Contents, Kind};
use super::waits::{self, Excludes};
use super::{fence, gate, lag, receipt, subscription};
use crate::cluster::rpc::{self, Connection, Query, calls};

const SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1";

pub fn verify(group: &Group) -> MoveStep {
    let (source, target) = endpoints::both(group);
    fence::lift(&source, group);
    if !subscription::is_copied(&target, group) || !receipt::is_built(&target, group) {
        return MoveStep::Copying;
    }
    let contents = Contents::read(&source, group);
    gate::require_all(group, &contents);
    let checksums = checksums(&source, &contents);
    if !lag::is_short(group, &source, &target)
        || !take_equal_snapshots(group, &source, &target, &contents)
    {
        return MoveStep::Verifying;
    }
    let mut rows = 0;
    for (table, query) in checksums {
        let query: Query<(i64, String)> = Query::new(query);
        let sums = rpc::in_parallel(&[(&source, &query), (&target, &query)]);
        if sums[0] != sums[1] {
            let [here, there] = [&sums[0], &sums[1]]
                .map(|(count, sum)| format!("{count} rows with checksum {sum}"));
            group
                .spoilt(&format!("the copy of table {table} differs"))
                .detail(format!("The source has {here}, and the target {there}."))
                .raise();
        }
        rows += sums[0].0;
    }
    source.run("COMMIT");
    target.run("COMMIT");
    make_ready_for_queries(&target, &contents);
    receipt::note_verified(&target, group);
    group.report(&format!("{rows} rows are verified"));
    MoveStep::Switching
}

/// Each table, and a query that counts and sums its rows. A child's columns may be in another order on each side.
/// `hash_record` would be quicker, but its sum can miss values that are swapped between rows.
fn checksums(source: &Endpoint, contents: &Contents) -> Vec<(String, String)> {
    source.rows(
        r#"SELECT oid::regclass::text, format(
               'SELECT count(*), coalesce(sum(hashtextextended(ROW(%s)::text COLLATE "C", 0)), 0)::text FROM ONLY %s',
               (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attname) FROM pg_attribute
                WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped), oid::regclass)
           FROM pg_class WHERE oid = ANY ($2::oid[]) AND relkind = 'r' ORDER BY pg_class.oid"#,
        &contents.parameters(),
    )
}

/// Holds the writers just until each side has a snapshot of the same rows.
fn take_equal_snapshots(
    group: &Group,
    source: &Endpoint,
    target: &Endpoint,
    contents: &Contents,
) -> bool {
    let holds: String = group.shards().into_iter().map(|it| calls::hold(it).sql + ";").collect();
    let hold = || {
        // Should this coordinator hang, the source lets its writers go by itself.
        let holder = Connection::separate(group.source());
        holder.run(&format!(
            "SET idle_in_transaction_session_timeout = '10s'; BEGIN; {}; {holds}",
            waits::lock_timeout().statement()
        ));
        let has_caught_up = waits::in_pause(source, target, || {
            let has_caught_up = lag::catches_up(group, source, target);
            if has_caught_up {
                source.run(SNAPSHOT);
                target.run(SNAPSHOT);
            }
            has_caught_up
        });
        holder.run("COMMIT");
        has_caught_up
    };
    waits::name_holder(source, &contents.oids(), Excludes::Writers, || shardid_remote::scope(hold))
}

/// Replication carries neither statistics nor the rows of materialized views.
fn make_ready_for_queries(target: &Endpoint, source: &Contents) {
    for table in [Kind::Table, Kind::PartitionedTable].map(|kind| source.names_of(kind)).concat() {
        target.run(&format!("SET LOCAL synchronous_commit = off; ANALYZE {table}"));
    }
    for view in source.names_of(Kind::PopulatedView) {
        target.run(&format!("SET LOCAL row_security = on; REFRESH MATERIALIZED VIEW {view}"));
    }
}
