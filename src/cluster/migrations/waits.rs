//! Naming the transactions that a batch has given up waiting for.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_pg::text;

use crate::cluster::rpc::Connection;

/// The wait is over, so these are the oldest that have locked a table of a shard that is `due`, or a shared one.
pub fn name_holders(migration: &str, server: &ServerName, connection: &Connection, due: &[Shard]) {
    const HOLDERS: &str = "
        SELECT CASE WHEN pid IS NULL THEN 'a prepared transaction' ELSE concat(
                   'process ', pid, ' (role ' || usename || ', ' || state || ', since ' || date_trunc('second', xact_start) || ')') END
        FROM (SELECT DISTINCT pid
              FROM pg_locks JOIN pg_class c ON c.oid = relation, concat(relnamespace::regnamespace) AS schema
              WHERE granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                AND (substring(schema FROM '^shard_([0-9]{4})$')::bigint = ANY ($1) OR schema !~ '^(shard|pg_)')) AS holders
        LEFT JOIN pg_stat_activity USING (pid)
        WHERE pid IS DISTINCT FROM pg_backend_pid() AND (xact_start > clock_timestamp() - interval '1 s') IS NOT TRUE
        ORDER BY xact_start LIMIT 3";
    let shards: Vec<i64> = due.iter().map(|shard| shard.number().into()).collect();
    connection.row::<()>("SELECT pg_stat_clear_snapshot()::text", &[]);
    let holders = connection.rows::<String>(HOLDERS, &[shards[..].into()]).join(", ");
    if !holders.is_empty() {
        let message =
            format!("migration \"{migration}\" is waiting on server \"{server}\" for {holders}");
        pgrx::notice!("{}", text::for_message(message));
    }
}
