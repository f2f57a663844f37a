//! PostgreSQL's lock table. Altering a router, or planning for all its shards, locks every partition.

use shardid_core::server::ServerName;
use shardid_pg::error::Error;
use shardid_pg::spi::{self, array_literal};

use super::partitions::shard_count;
use crate::catalog::Router;
use crate::cluster::rpc::Connection;

const SETTINGS: &str = "
    SELECT current_setting('max_locks_per_transaction')::bigint,
           current_setting('max_connections')::bigint + current_setting('max_prepared_transactions')::bigint";

/// How many transactions should be able to reach every shard of every router at the same time.
const AT_ONCE: i64 = 2;

/// Whether this transaction has had its share of the table, and should commit before it alters more.
pub(super) fn is_share_used() -> bool {
    let (each, connections): (i64, i64) = Connection::InProcess.row(SETTINGS, &[]);
    let held = spi::value("SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()", &[]);
    held > Some(each * connections / 4)
}

/// A server's lock table is too small for the routers.
pub struct Shortage {
    pub problem: String,
    pub remedy: String,
}

impl Shortage {
    pub fn on(name: &ServerName, server: &Connection, routers: &[Router]) -> Option<Self> {
        if routers.is_empty() {
            return None;
        }
        let tables_and_indexes = format!(
            "WITH RECURSIVE tables AS (
                 SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                 WHERE relname = ANY ({}) AND nspname ~ '^shard_[0-9]{{4}}$'
                 UNION SELECT inhrelid FROM tables JOIN pg_inherits ON inhparent = oid)
             SELECT count(*) + (SELECT count(*) FROM pg_index WHERE indrelid IN (TABLE tables)) FROM tables",
            array_literal(routers.iter().map(|it| &it.table), "name")
        );
        let partitions = if name.is_local() { shard_count() * routers.len() as i64 } else { 0 };
        let locks = partitions + server.row::<i64>(&tables_and_indexes, &[]);
        let (each, connections): (i64, i64) = server.row(SETTINGS, &[]);
        let needed = (AT_ONCE * locks).unsigned_abs().div_ceil(connections.unsigned_abs());
        (needed > each.unsigned_abs()).then(|| Self {
            problem: format!(
                "a transaction that reaches every shard of every router takes {locks} locks there, and it has room for {} in all",
                each * connections
            ),
            remedy: format!(
                "ALTER SYSTEM SET max_locks_per_transaction = {}; {}",
                needed.next_power_of_two(),
                spi::comment(&format!("on server \"{name}\" and its standbys, then restart them"))
            ),
        })
    }

    pub(super) fn warn(self, name: &ServerName) {
        let code = pgrx::PgSqlErrorCode::ERRCODE_WARNING;
        Error::new(code, format!("server \"{name}\" may run out of locks: {}", self.problem))
            .detail(
                "Lookups by the routed column need few, if plan_cache_mode is force_custom_plan.",
            )
            .hint(format!("For other queries, run: {}", self.remedy))
            .warn();
    }
}
