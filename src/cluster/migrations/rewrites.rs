//! A rewritten table looks empty to an older snapshot, and `postgres_fdw` takes its snapshot before
//! it waits for the table. So a router's statement would miss rows, unless the routers are held.
//! Only running a script shows whether it rewrites, and holding them for every script would cost too much.

use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::Oid;
use shardid_core::id::Shard;
use shardid_pg::error::Error;
use shardid_pg::spi;
use shardid_pg::subtransaction::attempt;

use crate::catalog::{Migration, Router};
use crate::cluster::lock_retry;
use crate::cluster::routers::partitions;

/// How a shard says that it must rewrite a table. PostgreSQL itself never raises this one.
const MUST_REWRITE: PgSqlErrorCode = PgSqlErrorCode::ERRCODE_S_R_E_MODIFYING_SQL_DATA_NOT_PERMITTED;

/// The coordinator's side. `apply` is told whether it may rewrite, and `None` means that it had to.
pub fn apply_safely<T>(migration: &Migration, apply: impl FnOnce(bool) -> T) -> Option<T> {
    let routers = Router::in_service();
    if routers.is_empty() {
        return Some(apply(true));
    }
    if migration.rewrites {
        lock_retry::here("the routers", || routers.iter().for_each(partitions::lock));
        return Some(apply(true));
    }
    match attempt(|| apply(false)) {
        Ok(applied) => return Some(applied),
        Err(error) if error.is(MUST_REWRITE) => {}
        Err(error) => error.raise(),
    }
    pgrx::notice!(
        "migration \"{}\" rewrites a table, so the routers wait for each batch",
        migration.name
    );
    spi::run(
        "UPDATE shardid.migrations SET rewrites = true WHERE version = $1",
        &[migration.version.into()],
    );
    None
}

/// A shard's side: raises if `work` gave one of its tables a new file.
pub fn forbidden(shard: Shard, work: impl FnOnce()) {
    const FILES: &str = "
        SELECT c.oid, relfilenode FROM pg_depend JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid)
        WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, $1::regnamespace) AND relkind = 'r'";
    let files = || -> Vec<(Oid, Oid)> {
        spi::select(FILES, &[shard.schema_name().into()], |row| {
            (row.get("oid"), row.get("relfilenode"))
        })
    };
    let before = files();
    work();
    if files().iter().any(|now| before.iter().any(|old| old.0 == now.0 && old.1 != now.1)) {
        Error::new(MUST_REWRITE, "the script rewrites a table while the routers are open").raise();
    }
}
