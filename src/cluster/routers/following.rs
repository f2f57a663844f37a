//! Keeping each router like the shards' table, as migrations change that.

use shardid_core::id::Shard;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi::{self, quote_identifier, quote_literal};
use shardid_pg::subtransaction::attempt;
use shardid_pg::value::Value;

use super::columns::{Column, Pairing, pair};
use super::{partitions, route_check};
use crate::catalog::Router;
use crate::cluster::lock_retry;
use crate::cluster::rpc::Connection;

/// Once a migration has reached shard `sample`, drops from the routers what it dropped there, so
/// that they work on the shards on both sides of it. Says whether it changed one, and must commit.
pub fn follow_drops(server: &Connection, sample: Shard) -> bool {
    let routers = Router::in_service();
    let follow_all = || routers.iter().any(|it| drop_lost_columns(server, it, sample));
    !routers.is_empty() && lock_retry::here("the routers", follow_all)
}

/// Makes the routers like their tables in shard `sample`. Altering one locks all its partitions,
/// so this stops there, and says that more may remain.
pub fn follow(server: &Connection, sample: Shard) -> bool {
    let layout = |router: &Router| {
        let columns = Column::all(&Connection::InProcess, &router.parent());
        columns.iter().map(Column::definition_without_default).collect::<Vec<_>>()
    };
    let alters = |router: &Router| {
        let before = layout(router);
        reshape(server, router, sample);
        !router.exists()
            || layout(router) != before
            || Router::named(&router.name).table != router.table
    };
    let routers = Router::in_service();
    lock_retry::here("the routers", || routers.iter().any(alters))
}

/// `postgres_fdw` may name the row to change by its `ctid`, which is another row's in each
/// partition or child of the shard's table.
pub(super) fn forbid_unsafe_changes(server: &Connection, router: &Router, sample: Shard) {
    let has_children = server.holds(
        "SELECT relkind = 'p' OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = oid)
         FROM pg_class WHERE oid = $1::regclass",
        &[(&router.table_in(sample)).into()],
    );
    let parent = router.parent();
    let is_forbidden = spi::holds(
        "SELECT true FROM pg_trigger WHERE tgrelid = $1::regclass AND tgname = 'refuse_change'",
        &[parent.as_str().into()],
    );
    let statement = match (has_children, is_forbidden) {
        (true, false) => format!(
            "CREATE TRIGGER refuse_change BEFORE UPDATE OR DELETE ON {parent} EXECUTE FUNCTION shardid.refuse_change(
                 'The shards'' table is partitioned or inherited, so postgres_fdw could change the wrong row.',
                 'Run the statement on the shard''s own table.');
             ALTER TABLE {parent} ENABLE ALWAYS TRIGGER refuse_change"
        ),
        (false, true) => format!("DROP TRIGGER refuse_change ON {parent}"),
        _ => return,
    };
    spi::run(&statement, &[]);
}

/// The router under the names that its table and column now have in a shard. Its check follows a rename.
fn renamed(server: &Connection, router: &Router, shard: Shard) -> Option<Router> {
    let found: Vec<(String, String)> = server.rows(
        "SELECT relname, attname FROM pg_class t JOIN pg_attribute ON attrelid = t.oid
         LEFT JOIN pg_constraint ON (conrelid, conkey[1], conname) = (t.oid, attnum, $2) AND conislocal
         WHERE relnamespace = $1::regnamespace AND (conislocal OR (relname, attname) = ($3, $4))
         ORDER BY conislocal",
        &[&shard.schema_name(), &route_check::name(router), &router.table, &router.column].map(Value::from),
    );
    // LIKE copies a check to another table.
    let only = found.first().filter(|_| found.len() == 1);
    let (table, column) = found.iter().find(|it| it.0 == router.table).or(only)?.clone();
    Some(Router { name: router.name.clone(), table, column, ..*router })
}

fn drop_lost_columns(server: &Connection, router: &Router, sample: Shard) -> bool {
    let Some(now) = renamed(server, router, sample) else { return false };
    let wanted = Column::all(server, &now.table_in(sample));
    let present = Column::all(&Connection::InProcess, &router.parent());
    let mut dropped = pair(&present, &wanted).dropped;
    dropped.retain(|column| column.name != router.column);
    dropped.iter().for_each(|column| drop_column(router, column));
    !dropped.is_empty()
}

fn reshape(server: &Connection, router: &Router, sample: Shard) {
    let Some(now) = renamed(server, router, sample) else {
        pgrx::warning!("dropping router \"{}\": its table or its column is gone", router.name);
        partitions::remove(router);
        return;
    };
    let mut wanted = Column::all(server, &now.table_in(sample));
    let mut present = Column::all(&Connection::InProcess, &router.parent());
    let key = present.iter_mut().find(|it| it.name == router.column);
    if let Some((old, new)) = key.zip(wanted.iter_mut().find(|it| it.name == now.column)) {
        old.name.clone_from(&new.name);
        if new.type_name != old.type_name {
            Error::new(
                WRONG_STATE,
                format!("router \"{}\" cannot change the type of its routed column", router.name),
            )
            .hint(format!("Run {} and {}", router.drop_command(), now.create_command()))
            .warn();
            new.clone_from(old);
        }
    }
    let Pairing { kept, dropped } = pair(&present, &wanted);
    dropped.iter().for_each(|column| drop_column(router, column));
    take_names(router, &now);
    forbid_unsafe_changes(server, &now, sample);
    kept.iter().for_each(|(new, old)| reshape_column(router, new, *old));
}

fn alter(router: &Router, action: &str) {
    spi::run(&format!("ALTER TABLE {} {action}", router.parent()), &[]);
}

fn drop_column(router: &Router, column: &Column) {
    alter(router, &format!("DROP COLUMN {}", quote_identifier(&column.name)));
}

fn rename_column(router: &Router, old: &str, new: &str) {
    if old != new {
        alter(router, &format!("RENAME {} TO {}", quote_identifier(old), quote_identifier(new)));
    }
}

fn take_names(router: &Router, now: &Router) {
    rename_column(router, &router.column, &now.column);
    for shard in Shard::first(partitions::shard_count()).filter(|_| now.table != router.table) {
        let (partition, table) = (router.partition(shard), quote_literal(&now.table));
        spi::run(&format!("ALTER FOREIGN TABLE {partition} OPTIONS (SET table_name {table})"), &[]);
    }
    spi::run(
        "UPDATE shardid.routers SET table_name = $2, column_name = $3 WHERE name = $1",
        &[router.name.as_str().into(), now.table.as_str().into(), now.column.as_str().into()],
    );
}

fn reshape_column(router: &Router, new: &Column, old: Option<&Column>) {
    let name = quote_identifier(&new.name);
    let add = || alter(router, &format!("ADD COLUMN {}", new.definition_without_default()));
    match old {
        Some(old) if old == new => return,
        Some(old) => rename_column(router, &old.name, &new.name),
        None => add(),
    }
    if old.is_some_and(|old| old.default.is_some()) {
        alter(router, &format!("ALTER COLUMN {name} DROP DEFAULT"));
    }
    // A foreign table takes no USING clause, so some types cannot be reached in place.
    let retype = || alter(router, &format!("ALTER COLUMN {name} TYPE {}", new.full_type()));
    if old.is_some_and(|old| old.full_type() != new.full_type()) && attempt(retype).is_err() {
        drop_column(router, new);
        add();
    }
    if let Some(default) = &new.default {
        let parent = router.parent();
        spi::run(
            &format!("ALTER TABLE ONLY {parent} ALTER COLUMN {name} SET DEFAULT {default}"),
            &[],
        );
    }
}
