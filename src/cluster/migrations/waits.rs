//! Naming the transaction that a batch has given up waiting for.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_pg::text;

use crate::cluster::rpc::Connection;

/// The wait is over, so this is the oldest that has locked a table of a shard that is `due`, or a shared one.
pub fn name_holder(migration: &str, server: &ServerName, connection: &Connection, due: &[Shard]) {
    const HOLDERS: &str = "
        SELECT ARRAY(
            SELECT coalesce(pid, 0)::bigint
            FROM pg_locks JOIN pg_class c ON c.oid = relation, concat(relnamespace::regnamespace) AS schema
            WHERE granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
              AND pid IS DISTINCT FROM pg_backend_pid()
              AND (substring(schema FROM '^shard_([0-9]{4})$')::bigint = ANY ($1) OR schema !~ '^(shard|pg_)'))";
    let shards: Vec<i64> = due.iter().map(|shard| shard.number().into()).collect();
    if let Some(holder) = connection.oldest_of(HOLDERS, &[shards[..].into()]) {
        let message =
            format!("migration \"{migration}\" is waiting for {holder} on server \"{server}\"");
        pgrx::notice!("{}", text::for_message(message));
    }
}
