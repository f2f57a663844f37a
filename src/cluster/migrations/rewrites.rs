//! A rewritten table looks empty to an older snapshot, and `postgres_fdw` takes its snapshot before
//! it waits for the table. So a router's statement would miss rows, unless the routers are held.
//! Only running a script shows whether it rewrites, and holding them for every script would cost too much.

use pgrx::pg_sys::Oid;
use shardid_core::id::Shard;

use super::Migration;
use crate::cluster::patience;
use crate::cluster::routers::Router;
use crate::error::{Error, WRONG_STATE};
use crate::pg::failure::attempt;
use crate::spi;

const REFUSAL: &str = "the script rewrites a table while the routers are open";

/// The coordinator's side. `apply` is told whether it may rewrite, and `None` means that it had to.
pub fn allowing_for<T>(migration: &Migration, apply: impl FnOnce(bool) -> T) -> Option<T> {
    let routers = Router::in_service();
    if routers.is_empty() {
        return Some(apply(true));
    }
    if migration.rewrites {
        patience::here("the routers", || routers.iter().for_each(Router::lock));
        return Some(apply(true));
    }
    let failure = match attempt(|| apply(false)) {
        Ok(applied) => return Some(applied),
        Err(failure) => failure,
    };
    if !failure.message.ends_with(REFUSAL) {
        failure.raise();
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
        Error::new(WRONG_STATE, REFUSAL).raise();
    }
}
