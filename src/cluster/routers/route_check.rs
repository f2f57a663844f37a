//! The check that keeps a row in the shard where its router looks for it. PostgreSQL does not
//! enforce the bounds of a foreign partition, so each shard's table has one of its own.

use pgrx::PgSqlErrorCode::ERRCODE_CHECK_VIOLATION;
use shardid_core::id::Shard;
use shardid_pg::error::Error;
use shardid_pg::plan::PlanCache;
use shardid_pg::spi::quote_identifier;
use shardid_pg::{BackendLocal, row};

use super::partitions::shard_count;
use crate::catalog::{Router, map};
use crate::cluster::rpc::Connection;

pub const PREFIX: &str = "route_";

pub struct RouteCheck {
    pub shard: Shard,
    pub is_valid: bool,
}

pub(super) fn name(router: &Router) -> String {
    format!("{PREFIX}{}", router.name)
}

fn condition(router: &Router, shard: Shard) -> String {
    let column = quote_identifier(&router.column);
    let key = if has_integer_key(router) { &column } else { &format!("shardid.key_of({column})") };
    let home = router.kind.shard_expression(key, shard_count());
    format!("{column} IS NOT NULL AND {home} = {shard}")
}

fn has_integer_key(router: &Router) -> bool {
    const HAS_ONE: &str = "
        SELECT typcategory = 'N' FROM pg_partitioned_table
        JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0]) JOIN pg_type t ON t.oid = atttypid
        WHERE partrelid = $1::regclass";
    static PLANS: BackendLocal<PlanCache> = BackendLocal::new(PlanCache::new());
    row::only(PLANS.query(HAS_ONE, &[(&router.parent()).into()]))
}

/// The statement that gives a shard's table its check.
pub fn add_statement(router: &Router, shard: Shard) -> String {
    let (table, name) = (router.table_in(shard), quote_identifier(name(router)));
    format!("ALTER TABLE {table} ADD CONSTRAINT {name} CHECK ({})", condition(router, shard))
}

/// The checks that a server's shards have.
pub fn all_on(server: &Connection, router: &Router) -> Vec<RouteCheck> {
    let found: Vec<(String, bool)> = server.rows(
        "SELECT connamespace::regnamespace::text, convalidated
         FROM pg_constraint JOIN pg_class t ON t.oid = conrelid WHERE conname = $1 AND relname = $2",
        &[(&name(router)).into(), (&router.table).into()],
    );
    // An old copy has one too.
    let of_shard = |(schema, is_valid): (String, bool)| {
        Some(RouteCheck { shard: Shard::from_schema_name(&schema)?, is_valid })
    };
    found.into_iter().filter_map(of_shard).collect()
}

pub(super) fn require_no_stray_row(server: &Connection, router: &Router, shard: Shard) {
    let (table, column) = (router.table_in(shard), quote_identifier(&router.column));
    let query = format!(
        "SELECT coalesce({column}::text, 'null') FROM {table} WHERE NOT ({}) LIMIT 1",
        condition(router, shard)
    );
    if let Some(value) = server.rows::<String>(&query, &[]).pop() {
        Error::new(
            ERRCODE_CHECK_VIOLATION,
            format!("cannot route by {column}: {table} has a row with {value}, which is not of shard {shard}"),
        )
        .hint("Check the column and the kind, or move the row to its shard.")
        .raise();
    }
}

/// Writers wait only while a check is added, and not while it is validated.
pub(super) fn add(server: &Connection, router: &Router, shards: &[Shard]) {
    let (present, name) = (all_on(server, router), quote_identifier(name(router)));
    for shard in shards {
        let (table, check) =
            (router.table_in(*shard), present.iter().find(|it| it.shard == *shard));
        if check.is_none() {
            add_unvalidated(server, router, *shard);
        }
        if check.is_none_or(|check| !check.is_valid) {
            server.run(&format!("ALTER TABLE {table} VALIDATE CONSTRAINT {name}"));
        }
    }
}

pub(super) fn add_unvalidated(server: &Connection, router: &Router, shard: Shard) {
    let statement = format!("{} NOT VALID", add_statement(router, shard));
    server.run_with_lock_retry(&router.table_in(shard), &statement);
}

pub(super) fn remove(server: &Connection, router: &Router) {
    let name = quote_identifier(name(router));
    for table in all_on(server, router).iter().map(|check| router.table_in(check.shard)) {
        server.run_with_lock_retry(&table, &format!("ALTER TABLE {table} DROP CONSTRAINT {name}"));
    }
}

/// Adds the checks that a migration has lost, as by making a table anew.
pub fn restore_all() {
    for router in Router::in_service() {
        for (server, shards) in map::shards_by_server() {
            let checks = all_on(&Connection::to(&server), &router);
            if !shards.iter().all(|shard| checks.iter().any(|it| it.shard == *shard && it.is_valid))
            {
                add(&Connection::separate(&server), &router, &shards);
            }
        }
    }
}
