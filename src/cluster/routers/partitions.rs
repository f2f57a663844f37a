//! A router's table and its foreign partitions, on the coordinator.

use pgrx::pg_sys::Oid;
use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi::{self, array_literal, quote_identifier, quote_literal};

use super::statements;
use crate::catalog::routers::{PARTS_SCHEMA, SCHEMA};
use crate::catalog::{Config, Placement, Router};
use crate::cluster::batch;
use crate::pg::partitions::{change_parent, change_server};

/// How many inserted rows `postgres_fdw` sends to a shard at once.
const LARGEST_BATCH: i64 = 100;
/// It keeps a batch for each shard in memory, at a kilobyte or more a row.
const ROWS_IN_MEMORY: i64 = 20_000;

pub fn shard_count() -> i64 {
    Config::read().shard_count.unwrap_or_else(|| {
        Error::new(WRONG_STATE, "a router needs the shard count, which is not fixed yet")
            .hint("Choose it once, as in: CALL shardid.create_shards(2000);")
            .raise()
    })
}

/// Gives the router partitions for a batch of the first shards, and says how many.
///
/// To add a partition, PostgreSQL reads the bounds of all the others. So each is made under an
/// empty twin of the router, and then handed over.
pub(super) fn attach_batch(router: &Router, shards: &[&Placement]) -> usize {
    const KEY_IF_PLAIN: &str = "
        SELECT pg_get_partkeydef(oid) FROM pg_class WHERE oid = $1::regclass AND pg_has_role(relowner, 'USAGE')
            AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = pg_class.oid)";
    lock(router);
    let (parent, owner) = (router.parent(), owner(router));
    let Some(key) = spi::text(KEY_IF_PLAIN, &[parent.as_str().into()]) else {
        return batch::run(shards, |row| create(router, &parent, row.shard, &row.server, &owner));
    };
    let twin = format!("{PARTS_SCHEMA}.\"(new partitions)\"");
    let like = format!("LIKE {parent} INCLUDING GENERATED INCLUDING CONSTRAINTS");
    spi::run(&format!("CREATE TABLE {twin} ({like}) PARTITION BY {key}"), &[]);
    let (from, to) = (oid_of(&twin), oid_of(&parent));
    let added = batch::run(shards, |row| {
        create(router, &twin, row.shard, &row.server, &owner);
        change_parent(oid_of(&router.partition(row.shard)), from, to);
    });
    spi::run(&format!("DROP TABLE {twin}"), &[]);
    added
}

/// `parent` and `owner` are quoted.
fn create(router: &Router, parent: &str, shard: Shard, server: &ServerName, owner: &str) {
    let (partition, count) = (router.partition(shard), shard_count());
    let batch_size = (ROWS_IN_MEMORY / count).clamp(1, LARGEST_BATCH);
    // Only those who may use the schema can read a partition, as `latest` must.
    spi::run(
        &format!(
            "CREATE FOREIGN TABLE {partition} PARTITION OF {parent}
             FOR VALUES WITH (MODULUS {count}, REMAINDER {shard})
             SERVER {} OPTIONS (schema_name '{}', table_name {}, batch_size '{batch_size}');
             GRANT SELECT ON {partition} TO PUBLIC; ALTER FOREIGN TABLE {partition} OWNER TO {owner}",
            quote_identifier(server.foreign_server()),
            shard.schema_name(),
            quote_literal(&router.table),
        ),
        &[],
    );
}

fn oid_of(table: &str) -> Oid {
    spi::value("SELECT $1::regclass::oid", &[table.into()]).expect("an unknown table is an error")
}

fn owner(router: &Router) -> String {
    let sql = "SELECT relowner::regrole::text FROM pg_class WHERE oid = $1::regclass";
    spi::text(sql, &[router.parent().into()]).expect("a table has an owner")
}

/// Waits for the transactions that use the router, and holds back others until this one ends.
pub fn lock(router: &Router) {
    spi::run(&format!("LOCK TABLE ONLY {}", router.parent()), &[]);
}

/// Locks the routers, and waits until no transaction has a snapshot that one of them took on a shard.
pub fn hold(routers: &[Router]) {
    routers.iter().for_each(lock);
    statements::wait_for_savepoints();
}

/// Points a shard's partition at another server. It takes one lock, and no longer for more shards.
pub fn redirect(router: &Router, shard: Shard, server: &ServerName) {
    const IF_PERMITTED: &str = "
        SELECT ftrelid, new.oid FROM pg_foreign_table JOIN pg_class c ON c.oid = ftrelid
        JOIN pg_foreign_server old ON old.oid = ftserver JOIN pg_foreign_server new USING (srvfdw)
        WHERE ftrelid = to_regclass($1) AND new.srvname = $2::name
          AND pg_has_role(relowner, 'USAGE') AND has_server_privilege(new.oid, 'USAGE')";
    let partition = router.partition(shard);
    let names = [partition.as_str().into(), server.foreign_server().into()];
    match spi::select(IF_PERMITTED, &names, |row| (row.get("ftrelid"), row.get("oid"))).pop() {
        Some((table, server)) => change_server(table, server),
        // This makes a partition that is missing, or else says what is wrong.
        None => {
            spi::run(&format!("DROP FOREIGN TABLE IF EXISTS {partition}"), &[]);
            create(router, &router.parent(), shard, server, &owner(router));
        }
    }
}

/// Tells these shards' partitions what their table is called there, and each of these pairs of
/// the router's column and the shard's. Says whether that changed any.
pub(super) fn point(
    router: &Router,
    shards: &[Shard],
    table: &str,
    columns: &[(&str, &str)],
) -> bool {
    let query = format!(
        "WITH partitions AS (
             SELECT c.oid FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
             WHERE inhparent = $1::regclass AND right(relname, 4) = ANY ({}))
         SELECT format('ALTER FOREIGN TABLE %s OPTIONS (SET table_name %L)', ftrelid::regclass, $2) AS statement
         FROM pg_foreign_table WHERE ftrelid IN (TABLE partitions) AND 'table_name=' || $2 <> ALL (ftoptions)
         UNION ALL
         SELECT format('ALTER FOREIGN TABLE %s ALTER %I OPTIONS (%s column_name %L)', attrelid::regclass, attname,
                       CASE WHEN attfdwoptions IS NULL THEN 'ADD' ELSE 'SET' END, there)
         FROM pg_attribute JOIN unnest({}, {}) AS names (here, there) ON attname = here
         WHERE attrelid IN (TABLE partitions)
           AND coalesce(attfdwoptions[1], 'column_name=' || attname) <> 'column_name=' || there",
        array_literal(shards.iter().map(|it| format!("{:04}", it.number())), "text"),
        array_literal(columns.iter().map(|it| it.0), "name"),
        array_literal(columns.iter().map(|it| it.1), "text"),
    );
    let statements =
        spi::select(&query, &[router.parent().into(), table.into()], |row| row.text("statement"));
    if !statements.is_empty() {
        lock(router);
    }
    statements.iter().for_each(|statement| spi::run(statement, &[]));
    !statements.is_empty()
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
