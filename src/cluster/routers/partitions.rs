//! A router's table and its foreign partitions, on the coordinator.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi::{self, quote_identifier, quote_literal};

use crate::catalog::routers::{PARTS_SCHEMA, SCHEMA};
use crate::catalog::{Config, Router};

pub fn shard_count() -> i64 {
    Config::read().shard_count.unwrap_or_else(|| {
        Error::new(WRONG_STATE, "a router needs the shard count, which is not fixed yet")
            .hint("Choose it once, as in: CALL shardid.create_shards(2000);")
            .raise()
    })
}

/// `owner` is quoted.
pub(super) fn attach(router: &Router, shard: Shard, server: &ServerName, owner: &str) {
    let partition = router.partition(shard);
    // Only those who may use the schema can read a partition, as `latest` must.
    spi::run(
        &format!(
            "CREATE FOREIGN TABLE {partition} PARTITION OF {}
             FOR VALUES WITH (MODULUS {}, REMAINDER {shard})
             SERVER {} OPTIONS (schema_name '{}', table_name {});
             GRANT SELECT ON {partition} TO PUBLIC; ALTER FOREIGN TABLE {partition} OWNER TO {owner}",
            router.parent(),
            shard_count(),
            quote_identifier(server.foreign_server()),
            shard.schema_name(),
            quote_literal(&router.table),
        ),
        &[],
    );
}

pub(super) fn owner(router: &Router) -> String {
    let sql = "SELECT relowner::regrole::text FROM pg_class WHERE oid = $1::regclass";
    spi::text(sql, &[router.parent().into()]).expect("a table has an owner")
}

/// Waits for the transactions that use the router, and holds back others until this one ends.
pub fn lock(router: &Router) {
    spi::run(&format!("LOCK TABLE ONLY {}", router.parent()), &[]);
}

/// A foreign table cannot change its server, so the partition is replaced.
pub fn redirect(router: &Router, shard: Shard, server: &ServerName) {
    spi::run(&format!("DROP FOREIGN TABLE IF EXISTS {}", router.partition(shard)), &[]);
    attach(router, shard, server, &owner(router));
}

/// What the role may do with the rows is still up to each shard.
pub fn grant(router: &Router, role: &str) {
    let (parent, role) = (router.parent(), quote_identifier(role));
    spi::run(
        &format!(
            "GRANT USAGE ON SCHEMA {SCHEMA}, {PARTS_SCHEMA} TO {role};
             GRANT SELECT, INSERT, UPDATE, DELETE ON {parent} TO {role}"
        ),
        &[],
    );
}

/// Drops the router's table, and its record.
pub(super) fn remove(router: &Router) {
    spi::run(&format!("DROP TABLE IF EXISTS {}", router.parent()), &[]);
    spi::run("DELETE FROM shardid.routers WHERE name = $1", &[router.name.as_str().into()]);
}
