//! The newest IDs of all shards. On the router itself, `LIMIT` would not reach the shards.

use pgrx::PgSqlErrorCode::ERRCODE_WRONG_OBJECT_TYPE;
use pgrx::pg_sys::Oid;
use shardid_core::id::Shard;
use shardid_core::routing::RouterKind;
use shardid_pg::error::{Error, NOT_PERMITTED};
use shardid_pg::spi::{self, quote_identifier};

use super::partitions::shard_count;
use crate::catalog::Router;
use crate::pg::relation::{self, Lock};

/// Planning a union takes more than linear time.
const SHARDS_IN_A_QUERY: usize = 100;

pub fn latest(parent: Oid, count: usize, before: Option<i64>) -> Vec<i64> {
    // No shard changes servers while this is held.
    relation::lock(parent, Lock::AccessShare);
    let router = readable_router(parent);
    let column = quote_identifier(&router.column);
    let shards: Vec<Shard> = Shard::first(shard_count()).collect();
    let mut newest: Vec<i64> = Vec::new();
    for group in shards.chunks(SHARDS_IN_A_QUERY).filter(|_| count > 0) {
        let upper = before.map(|id| format!(" AND {column} < {id}")).unwrap_or_default();
        let lower =
            newest.get(count - 1).map(|id| format!(" AND {column} > {id}")).unwrap_or_default();
        let select = |shard: &Shard| {
            format!(
                "(SELECT {column} AS id FROM {} WHERE true{upper}{lower} ORDER BY 1 DESC LIMIT {count})",
                router.partition(*shard)
            )
        };
        let union = group.iter().map(select).collect::<Vec<_>>().join(" UNION ALL ");
        let query = format!("SELECT id FROM ({union}) AS ids ORDER BY id DESC LIMIT {count}");
        newest.extend(spi::select(&query, &[], |row| row.get::<i64>("id")));
        newest.sort_unstable_by(|a, b| b.cmp(a));
        newest.truncate(count);
    }
    newest
}

/// The partitions are read directly, so the parent's rights are checked here.
fn readable_router(parent: Oid) -> Router {
    let name = spi::text("SELECT $1::regclass::text", &[parent.into()]).unwrap_or_default();
    let Some(router) =
        Router::all().into_iter().find(|it| it.kind == RouterKind::Id && it.parent() == name)
    else {
        Error::new(ERRCODE_WRONG_OBJECT_TYPE, format!("{name} is not a router of kind 'id'"))
            .hint("List them: TABLE shardid.routers;")
            .raise()
    };
    let may_read = "SELECT has_column_privilege($1, $2, 'SELECT') AND NOT row_security_active($1)";
    if !spi::holds(may_read, &[parent.into(), router.column.as_str().into()]) {
        Error::new(NOT_PERMITTED, format!("permission denied to read every row of {name}")).raise();
    }
    router
}
