//! How many shards move together. Setting up replication costs the same for one as for many.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;

use crate::cluster::rpc::Connection;

/// All of their writers pause together, and the routers wait while each is redirected.
const MOST_SHARDS: usize = 25;
/// One transaction creates them all, and the default lock table must hold that.
const MOST_TABLES: i64 = 200;
/// This bounds what an abort throws away, and how long the source keeps its WAL.
const MOST_BYTES: i64 = 1 << 30;

/// The first of these shards, and as many after it as fit.
pub fn first_group<'a>(shards: &'a [Shard], source: &ServerName) -> &'a [Shard] {
    const SIZE: &str = "
        SELECT count(*), coalesce(sum(pg_table_size(c.oid)), 0)::bigint
        FROM pg_depend JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid)
        WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, to_regnamespace($1))";
    let most = shards.len().min(MOST_SHARDS);
    if most == 1 {
        return &shards[..1];
    }
    let (source, mut tables, mut bytes) = (Connection::separate(source), 0, 0);
    let fits = |shard: &&Shard| {
        let (more_tables, more_bytes): (i64, i64) =
            source.row(SIZE, &[(&shard.schema_name()).into()]);
        (tables, bytes) = (tables + more_tables, bytes + more_bytes);
        tables <= MOST_TABLES && bytes <= MOST_BYTES
    };
    &shards[..shards[..most].iter().take_while(fits).count().max(1)]
}
