//! `create_router`.

use std::collections::{BTreeSet, HashSet};

use pgrx::PgSqlErrorCode::{
    ERRCODE_DATATYPE_MISMATCH, ERRCODE_DUPLICATE_TABLE, ERRCODE_UNDEFINED_COLUMN,
    ERRCODE_UNDEFINED_TABLE,
};
use shardid_core::id::Shard;
use shardid_core::names;
use shardid_core::routing::RouterKind;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, INVALID_ARGUMENT, WRONG_STATE};
use shardid_pg::spi::{self, quote_identifier};

use super::columns::Column;
use super::lock_table::Shortage;
use super::{following, partitions, route_check};
use crate::catalog::routers::{PARTS_SCHEMA, SCHEMA};
use crate::catalog::{Placement, Router, map};
use crate::cluster::rpc::Connection;
use crate::cluster::rpc::foreign::{self, Login};

const LONGEST_NAME: usize = names::LONGEST - route_check::PREFIX.len();

/// Checks that every row is where the router will look for it, records the router, and returns its name.
pub fn begin(table: &str, column: &str, kind: RouterKind, name: Option<&str>) -> String {
    foreign::provide_loopback(&Login::UNCHANGED);
    for schema in [SCHEMA, PARTS_SCHEMA] {
        if spi::holds("SELECT to_regnamespace($1) IS NULL", &[schema.into()]) {
            spi::run(&format!("CREATE SCHEMA {schema}"), &[]);
        }
    }

    let sample = Connection::to(&Placement::require(Shard::ZERO).server);
    let table = find_table(&sample, table);
    let name = name.map_or_else(|| table.clone(), names::tidy);
    let mut router = Router { name, table, column: String::new(), kind, is_ready: false };
    let (column, class) =
        find_column(&router, &Column::of_shard(&sample, &router, Shard::ZERO), column);
    router.column = column;
    if is_recorded(&router) {
        return router.name;
    }
    let columns = Column::of_shard(&sample, &router, Shard::ZERO);
    create_parent(&router, &columns, &class);
    for (server, shards) in map::shards_by_server() {
        let server = Connection::separate(&server);
        shards.iter().for_each(|it| route_check::require_no_stray_row(&server, &router, *it));
    }
    for server in BTreeSet::from_iter(map::owners().into_iter().chain([ServerName::LOCAL])) {
        if let Some(shortage) = Shortage::on(&server, &Connection::to(&server), &Router::all()) {
            shortage.warn(&server);
        }
    }
    columns.iter().for_each(|column| column.warn_of_type(&router));
    router.name
}

pub fn require_all_shards() {
    let count = partitions::shard_count();
    if Placement::all().iter().filter(|row| row.is_created()).count() < count as usize {
        Error::new(WRONG_STATE, "cannot create a router before all the shards exist")
            .hint(format!("Finish creating them: CALL shardid.create_shards({count});"))
            .raise();
    }
}

fn find_table(sample: &Connection, typed: &str) -> String {
    let tables: Vec<String> = sample.rows(
        "SELECT relname FROM pg_class WHERE relnamespace = $1::regnamespace AND relkind IN ('r', 'p')",
        &[(&Shard::ZERO.schema_name()).into()],
    );
    names::find(typed, tables, |it| it).unwrap_or_else(|| {
        Error::new(ERRCODE_UNDEFINED_TABLE, format!("the shards have no table \"{typed}\""))
            .hint("Name it without a schema. To create it in every shard, use shardid.migrate.")
            .raise()
    })
}

/// The routed column's name and operator class.
fn find_column(router: &Router, columns: &[Column], typed: &str) -> (String, String) {
    let Some(column) = names::find(typed, columns, |it| &it.name) else {
        Error::new(
            ERRCODE_UNDEFINED_COLUMN,
            format!("table \"{}\" has no column \"{typed}\"", router.table),
        )
        .raise()
    };
    column.provide_collation();
    let class = operator_class(router.kind, &column.type_name).unwrap_or_else(|| {
        Error::new(
            ERRCODE_DATATYPE_MISMATCH,
            format!("cannot route by column \"{}\" of type {}", column.name, column.type_name),
        )
        .hint("An ID is a bigint, and a key is an integer, text, varchar or uuid.")
        .raise()
    });
    if !column.is_deterministic() {
        Error::new(
            ERRCODE_DATATYPE_MISMATCH,
            format!(
                "cannot route by column \"{}\": its collation is not deterministic",
                column.name
            ),
        )
        .detail("Keys that are equal under it could be in different shards.")
        .hint("Route by a column that holds the key in one spelling.")
        .raise();
    }
    (column.name.clone(), class)
}

fn operator_class(kind: RouterKind, column_type: &str) -> Option<String> {
    let key_type = match (kind, column_type) {
        (_, "bigint") | (RouterKind::Key, "integer" | "smallint" | "text" | "uuid") => column_type,
        (RouterKind::Key, _) if is_varchar(column_type) => "text",
        _ => return None,
    };
    Some(format!("shardid.{key_type}_{}_ops", kind.name()))
}

fn is_varchar(column_type: &str) -> bool {
    spi::holds("SELECT to_regtype($1) = 'varchar'::regtype", &[column_type.into()])
}

/// Whether this very router has been begun before. Raises if its name cannot be used.
fn is_recorded(router: &Router) -> bool {
    if !(1..=LONGEST_NAME).contains(&router.name.len()) {
        Error::new(INVALID_ARGUMENT, format!("\"{}\" cannot be the name of a router", router.name))
            .hint(format!("Give a name of 1 to {LONGEST_NAME} bytes as the fourth argument."))
            .raise();
    }
    let Some(known) = Router::all().into_iter().find(|it| it.name == router.name) else {
        return false;
    };
    if known.create_command() != router.create_command() {
        Error::new(ERRCODE_DUPLICATE_TABLE, format!("router \"{}\" already exists", router.name))
            .detail(format!("It routes \"{}\" by \"{}\".", known.table, known.column))
            .hint(format!(
                "Give another name as the fourth argument, or run: {}",
                known.drop_command()
            ))
            .raise();
    }
    known.exists()
}

fn create_parent(router: &Router, columns: &[Column], class: &str) {
    columns.iter().for_each(Column::provide_collation);
    let columns: Vec<String> = columns.iter().map(Column::definition).collect();
    // Made under its final name first, in case that is taken.
    let public_name = format!("{SCHEMA}.{}", quote_identifier(&router.name));
    spi::run(
        &format!(
            "CREATE TABLE {public_name} ({}) PARTITION BY HASH ({} {class});
             ALTER TABLE {public_name} SET SCHEMA {PARTS_SCHEMA}",
            columns.join(", "),
            quote_identifier(&router.column)
        ),
        &[],
    );
    spi::run(
        "INSERT INTO shardid.routers VALUES ($1, $2, $3, $4) ON CONFLICT (name) DO UPDATE SET ready = false",
        &[&router.name, &router.table, &router.column, router.kind.name()].map(Into::into),
    );
}

/// Adds a batch of partitions. With all of them there, gives the router its defaults and the shards
/// their checks, and puts it in service. For a router that is in service, it mends what has drifted.
pub fn step(name: &str) -> bool {
    let router = Router::named(name);
    let attached: HashSet<String> = HashSet::from_iter(spi::select(
        "SELECT relname::text FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = $1::regclass",
        &[router.parent().into()],
        |row| row.text("relname"),
    ));
    let map = Placement::all();
    let missing: Vec<&Placement> =
        map.iter().filter(|row| !attached.contains(&router.partition_name(row.shard))).collect();
    if !missing.is_empty() {
        let added = partitions::attach_batch(&router, &missing);
        pgrx::notice!(
            "router \"{name}\": {} of {} shards",
            map.len() - missing.len() + added,
            map.len()
        );
        return true;
    }
    let sample = Connection::to(&Placement::require(Shard::ZERO).server);
    if following::match_tables(std::slice::from_ref(&router), &sample, Shard::ZERO) {
        return true;
    }
    for (server, shards) in map::shards_by_server() {
        route_check::add(&Connection::separate(&server), &router, &shards);
    }
    if !router.is_ready {
        spi::run(&format!("ALTER TABLE {} SET SCHEMA {SCHEMA}", router.parent()), &[]);
        let router = router.set_ready(true);
        for role in
            foreign::mapped_roles(&ServerName::LOCAL).iter().filter(|role| *role != "public")
        {
            partitions::grant(&router, role);
        }
    }
    false
}
