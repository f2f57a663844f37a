//! Logical shards as Citus's distributed schemas. Their rows go to a worker, and their generators stay here.

use std::collections::HashMap;

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::settings::{self, SAFE_SEARCH_PATH};
use shardid_pg::{plan, spi};

use crate::catalog::citus::{self, Role};
use crate::pg::utility;

/// Schemas are distributed since Citus 12.
pub fn are_supported() -> bool {
    citus::role() != Role::WithoutCitus
        && spi::holds("SELECT to_regclass('pg_dist_schema') IS NOT NULL", &[])
}

/// The shards that Citus has, in order.
pub fn distributed() -> Vec<Shard> {
    const SCHEMAS: &str = "SELECT schemaid::regnamespace::text FROM pg_dist_schema ORDER BY 1";
    let names: Vec<String> = if are_supported() { plan::query(SCHEMAS, &[]) } else { Vec::new() };
    names.iter().filter_map(|name| Shard::from_schema_name(name)).collect()
}

pub fn is_distributed(shard: Shard) -> bool {
    const FIND: &str = "SELECT true FROM pg_dist_schema WHERE schemaid = to_regnamespace($1)";
    are_supported() && spi::holds(FIND, &[shard.schema_name().into()])
}

/// Whether `distribute_shards` has begun, so that later shards follow.
pub fn are_in_use() -> bool {
    const ANY: &str = "SELECT true FROM pg_dist_schema WHERE schemaid::regnamespace::text ~ '^shard_[0-9]{4}$' LIMIT 1";
    are_supported() && spi::holds(ANY, &[])
}

/// For what Citus does in our place. `action` completes "cannot ...".
pub fn require_not_in_use(action: &str, instead: &str) {
    if are_in_use() {
        Error::new(WRONG_STATE, format!("cannot {action}: Citus has the shards"))
            .hint(instead)
            .raise();
    }
}

/// Citus refuses to create a function or a type once a transaction has used several connections to a worker.
pub(super) fn use_one_connection_for_each_worker() {
    spi::run("SET LOCAL citus.multi_shard_modify_mode = sequential", &[]);
}

/// Copies a shard's rows to a worker, and empties the tables that are left here.
pub fn distribute(shard: Shard) {
    const EMPTY: &str = "
        SELECT truncate_local_data_after_distributing_table(oid) FROM pg_class
        WHERE relkind = 'r' AND pg_relation_size(oid) > 0 AND oid IN (
            SELECT objid FROM pg_depend WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, $1::regnamespace))";
    use_one_connection_for_each_worker();
    let schema = [shard.schema_name().into()];
    settings::with(&[(c"client_min_messages", c"warning")], || {
        spi::run("SELECT citus_schema_distribute($1::regnamespace)", &schema);
        spi::run(EMPTY, &schema);
    });
}

/// Lets a script create whatever it likes, should this database have Citus.
pub fn prepare_for_script() {
    if citus::role() != Role::WithoutCitus {
        use_one_connection_for_each_worker();
    }
}

/// Has `run` run a script in a shard, so that the tables which it creates in a distributed one are distributed too.
pub fn run_script(shard: Shard, run: impl FnOnce()) {
    prepare_for_script();
    if !is_distributed(shard) {
        return run();
    }
    utility::creating_tables_at_top_level(run);
    if let Some(table) = settings::with(&[SAFE_SEARCH_PATH], || local_tables(&[shard]).pop()) {
        Error::new(
            WRONG_STATE,
            format!("Citus has not distributed table {}.{}", table.schema, table.name),
        )
        .hint(format!("Run: {}", table.remedy()))
        .raise();
    }
}

/// The tables in these shards' schemas that Citus does not know, as one created by a function.
pub fn local_tables(shards: &[Shard]) -> Vec<LocalTable> {
    let numbers: Vec<i64> = shards.iter().map(|shard| shard.number().into()).collect();
    let rows = plan::query(include_str!("local_tables.sql"), &[numbers[..].into()]);
    rows.into_iter().map(|(schema, name)| LocalTable { schema, name }).collect()
}

/// Both names are quoted.
pub struct LocalTable {
    pub schema: String,
    pub name: String,
}

impl LocalTable {
    /// Citus takes a table that enters the schema.
    pub fn remedy(&self) -> String {
        let Self { schema, name } = self;
        format!(
            "ALTER TABLE {schema}.{name} SET SCHEMA public; ALTER TABLE public.{name} SET SCHEMA {schema};"
        )
    }
}

/// The host and port of the node that has a distributed shard's rows. A shard with no table has none.
pub fn node_of(shard: Shard) -> Option<(String, i32)> {
    if !are_supported() {
        return None;
    }
    let read = |row: &spi::Row| (row.text("nodename"), row.get("nodeport"));
    spi::select(include_str!("node_of.sql"), &[shard.schema_name().into()], read).pop()
}

/// Like `node_of` for all shards, with each node as `host:port`.
pub fn nodes() -> HashMap<Shard, ServerName> {
    if !are_supported() {
        return HashMap::new();
    }
    // Citus's tables may have no statistics yet, and a scan of each for each schema is quadratic.
    let rows: Vec<(String, ServerName)> =
        settings::with(&[(c"enable_seqscan", c"off"), (c"jit", c"off")], || {
            plan::query(include_str!("nodes.sql"), &[])
        });
    let of_shard = |(schema, node): (String, _)| Some((Shard::from_schema_name(&schema)?, node));
    rows.into_iter().filter_map(of_shard).collect()
}
