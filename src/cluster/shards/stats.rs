//! The size and load of every shard. Each server is asked once, in SQL that needs nothing of shardid there.

use std::collections::HashMap;

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::settings;

use crate::catalog::Placement;
use crate::citus::schemas;
use crate::citus::workers::{self, Answer};
use crate::cluster::rpc::Connection;

pub struct ShardStats {
    pub shard: Shard,
    /// Under Citus, the node's `host:port`.
    pub server: ServerName,
    /// Tables with their indexes and TOAST.
    pub bytes: i64,
    /// An estimate.
    pub rows: i64,
    /// Rows that scans have read, since the server's statistics were reset or the shard arrived.
    pub reads: i64,
    /// Rows inserted, updated or deleted in that time.
    pub writes: i64,
}

/// One server's `bytes`, `rows`, `reads` and `writes`, for each shard's schema that it has.
type Usage = HashMap<Shard, [i64; 4]>;

/// Every shard that has been created, in order. It raises if a server that has any does not answer.
/// The enclosing `step::scope` closes its links.
pub fn all() -> Vec<ShardStats> {
    let nodes = schemas::nodes();
    let mut usages = if nodes.is_empty() { HashMap::new() } else { ask_workers(&nodes) };
    let measure = |Placement { shard, server: owner, .. }: Placement| {
        let server = nodes.get(&shard).unwrap_or(&owner).clone();
        // A Citus node that is no worker is this database, which the map names.
        let usage = usages.entry(server.clone()).or_insert_with(|| ask(&owner));
        let [bytes, rows, reads, writes] = usage.get(&shard).copied().unwrap_or_default();
        ShardStats { shard, server, bytes, rows, reads, writes }
    };
    Placement::all().into_iter().filter(Placement::is_created).map(measure).collect()
}

/// Every Citus node has an empty shell of each distributed table.
fn query(has_citus: bool) -> String {
    let shells = if has_citus {
        "SELECT logicalrelid::oid FROM pg_catalog.pg_dist_partition"
    } else {
        "SELECT 0::oid WHERE false"
    };
    format!("WITH shells (shell) AS ({shells})\n{}", include_str!("stats.sql"))
}

fn ask(server: &ServerName) -> Usage {
    let has_citus = server.is_local() && schemas::are_supported();
    let showing_placements = [(c"citus.override_table_visibility", c"off")];
    let local: &[_] = if has_citus { &showing_placements } else { &[] };
    let lines: String =
        settings::with(local, || Connection::to(server).row(&query(has_citus), &[]));
    parse(server, &lines)
}

fn ask_workers(nodes: &HashMap<Shard, ServerName>) -> HashMap<ServerName, Usage> {
    let read = |Answer { worker, result, .. }| {
        let node = ServerName::new(worker);
        let lines = match result {
            Ok(lines) => lines,
            Err(cause) if nodes.values().any(|it| *it == node) => no_answer(&node, &cause),
            Err(_) => String::new(),
        };
        let usage = parse(&node, &lines);
        (node, usage)
    };
    workers::ask(&query(true)).into_iter().map(read).collect()
}

fn parse(server: &ServerName, lines: &str) -> Usage {
    let read = |line: &str| {
        let (schema, numbers) = line.split_once(' ')?;
        let numbers: Option<Vec<i64>> = numbers.split(' ').map(|it| it.parse().ok()).collect();
        Some((Shard::from_schema_name(schema), numbers?.try_into().ok()?))
    };
    let rows = lines.lines().map(|line| read(line).unwrap_or_else(|| no_answer(server, line)));
    rows.filter_map(|(shard, numbers)| Some((shard?, numbers))).collect()
}

fn no_answer(server: &ServerName, cause: &str) -> ! {
    Error::new(WRONG_STATE, format!("server \"{server}\" did not tell the size of its shards"))
        .detail(cause)
        .hint("Run: SELECT * FROM shardid.doctor();")
        .raise()
}
