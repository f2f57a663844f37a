//! Rows that crowd onto a few shards because minted IDs were used as keys.
//!
//! At low traffic an ID's sequence is 0, so the ID is a multiple of 1,024, and `shard_for` gives
//! only multiples of what the shard count has in common with that.

use std::collections::BTreeMap;
use std::time::Duration;

use shardid_core::id::SEQUENCE_BITS;
use shardid_core::server::ServerName;
use shardid_pg::error::OrRaise;
use shardid_remote::Options;

use super::{Finding, Severity};
use crate::catalog::{Config, Membership, map};
use crate::cluster::rpc::Connection;

/// Fewer rows say nothing.
const LEAST_ROWS: i64 = 100;
/// So many of the suspect shards must have rows, or a few big tenants would look the same.
const LEAST_SHARDS: i64 = 8;
const CROWDED_PERCENT: i128 = 90;
const TIMEOUT: Duration = Duration::from_secs(10);

/// One table, over all shards.
#[derive(Default)]
struct Spread {
    rows: i64,
    suspect_rows: i64,
    suspect_shards: i64,
}

pub fn check() -> Vec<Finding> {
    let is_data_server = Membership::read().is_some_and(|here| !here.is_coordinator());
    let count = Config::read().shard_count.filter(|_| !is_data_server);
    count.and_then(crowding).into_iter().collect()
}

fn crowding(count: i64) -> Option<Finding> {
    let stride = 1 << count.trailing_zeros().min(SEQUENCE_BITS);
    if stride == 1 {
        return None;
    }
    let suspects = count / stride;
    // Another check reports a server that does not answer.
    let tables = shardid_remote::try_scope(|| measure(stride)).ok()?;
    let (table, spread) = tables
        .into_iter()
        .filter(|(_, it)| it.rows >= LEAST_ROWS && it.suspect_shards >= suspects.min(LEAST_SHARDS))
        .filter(|(_, it)| it.percent() >= CROWDED_PERCENT)
        .max_by_key(|(_, it)| it.rows)?;
    let place = match suspects {
        1 => format!("shard 0 of {count}"),
        _ => format!("the {suspects} of {count} shards whose number is a multiple of {stride}"),
    };
    Some(Finding::new(
        Severity::Warning,
        format!("table {table}"),
        format!(
            "its rows are skewed: {}% of about {} are on {place}, as when minted IDs are used as keys of shard_for",
            spread.percent(),
            spread.rows
        ),
        "-- Mint a tenant's ID with next_id_anywhere(), and those of its rows with next_id_beside(tenant_id). \
         Find them with id_shard(tenant_id), or a router of kind 'id'.",
    ))
}

impl Spread {
    fn percent(&self) -> i128 {
        i128::from(self.suspect_rows) * 100 / i128::from(self.rows)
    }
}

fn measure(stride: i64) -> BTreeMap<String, Spread> {
    let mut tables: BTreeMap<String, Spread> = BTreeMap::new();
    for server in map::owners() {
        let found: Vec<(String, i64, i64, i64)> =
            connect(&server).rows(include_str!("spread.sql"), &[stride.into()]);
        for (table, rows, suspect_rows, suspect_shards) in found {
            let total = tables.entry(table).or_default();
            total.rows = total.rows.saturating_add(rows);
            total.suspect_rows = total.suspect_rows.saturating_add(suspect_rows);
            total.suspect_shards = total.suspect_shards.saturating_add(suspect_shards);
        }
    }
    tables
}

fn connect(server: &ServerName) -> Connection {
    if server.is_local() {
        return Connection::InProcess;
    }
    Connection::open(server, Options { timeout: Some(TIMEOUT), ..Options::default() }).or_raise()
}
