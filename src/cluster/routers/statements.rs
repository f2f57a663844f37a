//! Watching the statements that use routers, for what `postgres_fdw` would get wrong in silence.

use pgrx::PgSqlErrorCode::ERRCODE_WARNING;
use pgrx::pg_sys::Oid;
use shardid_pg::error::Error;
use shardid_pg::text;

use crate::catalog::Router;
use crate::pg::plans::{self, Mention};
use crate::pg::{relation, savepoints};

/// Planning a scan of a router loads this library, so none goes unseen.
pub fn watch() {
    plans::listen(|plan| {
        let mentions = &plan.mentions;
        let reads_and_writes = plan.foreign_reads > 1 && mentions.iter().any(|it| it.is_written);
        if savepoints::is_inside_one()
            && mentions.iter().any(|it| Some(plans::schema_of(it.table)) == schema())
        {
            note_use();
        }
        if reads_and_writes || mentions.iter().any(|it| it.declines_to_wait) {
            let routers: Vec<_> = mentions.iter().filter_map(with_router).collect();
            warn_of_waits(&routers);
            if reads_and_writes {
                warn_of_own_writes(&routers);
            }
        }
    });
}

fn schema() -> Option<Oid> {
    relation::find_schema(c"sharded")
}

/// `ROLLBACK TO` gives up the lock on a router, but the shard's server keeps its snapshot until
/// the transaction ends. So a use inside a savepoint takes a lock that lasts as long.
#[inline]
pub fn note_use() {
    if savepoints::is_inside_one()
        && let Some(schema) = schema()
    {
        savepoints::share_lock(schema);
    }
}

/// Waits for the transactions that have used a router inside a savepoint.
pub(super) fn wait_for_savepoints() {
    if let Some(schema) = schema() {
        savepoints::take_lock(schema);
    }
}

fn with_router(mention: &Mention) -> Option<(&Mention, Router)> {
    let schema = schema().filter(|it| *it == plans::schema_of(mention.table))?;
    // The library may be loaded where the extension is not.
    relation::find(c"shardid", c"routers")?;
    let is_it =
        |it: &Router| relation::find_in(schema, &text::encode_c(&it.name)) == Some(mention.table);
    Some((mention, Router::all().into_iter().find(is_it)?))
}

fn warn_of_waits(routers: &[(&Mention, Router)]) {
    if let Some((_, router)) = routers.iter().find(|it| it.0.declines_to_wait) {
        Error::new(
            ERRCODE_WARNING,
            format!("router \"{}\" ignores SKIP LOCKED and NOWAIT", router.name),
        )
        .detail("postgres_fdw does not send them to the shards, so the statement waits for locked rows.")
        .hint("Run it on the shard's own table.")
        .warn();
    }
}

fn warn_of_own_writes(routers: &[(&Mention, Router)]) {
    let is_read = |table: &str| routers.iter().any(|it| !it.0.is_written && it.1.table == table);
    if let Some((_, router)) = routers.iter().find(|it| it.0.is_written && is_read(&it.1.table)) {
        Error::new(
            ERRCODE_WARNING,
            format!(
                "this statement may read rows that it has written through router \"{}\"",
                router.name
            ),
        )
        .detail("postgres_fdw starts to read each shard only when it gets there.")
        .hint("Select the rows into a temporary table first.")
        .warn();
    }
}
