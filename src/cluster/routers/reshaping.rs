//! Altering a router. Most changes lock all its partitions, but defaults are the router's alone.

use shardid_core::id::Shard;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi::{self, quote_identifier};
use shardid_pg::subtransaction::attempt;

use super::columns::{Column, Fill, Pairing, pair};
use super::{lock_table, omitted_ids, partitions};
use crate::catalog::Router;

/// Takes the router towards the `wanted` columns, and the names of `now`. Says whether it altered
/// the partitions. The router works after each call, and is there once a call says no.
pub(super) fn reshape(router: &Router, now: &Router, wanted: &[Column]) -> bool {
    let layout = || Vec::from_iter(Column::of_router(router).iter().map(Column::definition));
    let before = layout();
    let (present, wanted) = with_same_key(router, now, wanted);
    let Pairing { kept, dropped } = pair(&present, &wanted);
    if drop_columns(router, &dropped) && lock_table::is_share_used() {
        return true;
    }
    rename_column(router, &router.column, &now.column);
    for (new, old) in &kept {
        if old.is_none_or(|old| old.type_name != new.type_name) {
            new.warn_of_type(now);
        }
        new.provide_collation();
        reshape_column(router, new, *old);
    }
    reorder(router, &wanted);
    set_defaults(now, &wanted);
    let minted = wanted.iter().filter(|it| it.default == Fill::Minted);
    let mints_others =
        omitted_ids::set_columns(router, &Vec::from_iter(minted.map(|it| &*it.name)));

    let shards: Vec<Shard> = Shard::first(partitions::shard_count()).collect();
    let names: Vec<(&str, &str)> = wanted.iter().map(|it| (&*it.name, &*it.name)).collect();
    let is_repointed = partitions::point(router, &shards, &now.table, &names);
    spi::run(
        "UPDATE shardid.routers SET table_name = $2, column_name = $3
         WHERE name = $1 AND (table_name, column_name) <> ($2, $3)",
        &[router.name.as_str().into(), now.table.as_str().into(), now.column.as_str().into()],
    );
    mints_others || is_repointed || layout() != before
}

/// The present columns and the wanted ones, with a routed column that pairs and keeps its type.
pub(super) fn with_same_key(
    router: &Router,
    now: &Router,
    wanted: &[Column],
) -> (Vec<Column>, Vec<Column>) {
    let (mut present, mut wanted) = (Column::of_router(router), wanted.to_vec());
    let key = present.iter_mut().find(|it| it.name == router.column);
    if let Some((old, new)) = key.zip(wanted.iter_mut().find(|it| it.name == now.column)) {
        *old = old.renamed(&new.name);
        if new.full_type() != old.full_type() {
            new.clone_from(old);
        }
    }
    (present, wanted)
}

/// Warns of what `reshape` had to leave as it was.
pub(super) fn warn_of_remainder(router: &Router, wanted: &[Column]) {
    let present = Column::of_router(router);
    let is_alike = |(old, new): (&Column, &Column)| old.definition() == new.definition();
    if let Some((old, new)) = present.iter().zip(wanted).find(|it| !is_alike(*it)) {
        let problem = if old.name == new.name {
            "cannot change the type of its routed column"
        } else {
            "has its columns in another order than the shards"
        };
        Error::new(WRONG_STATE, format!("router \"{}\" {problem}", router.name))
            .hint(format!("Run {} and {}", router.drop_command(), router.create_command()))
            .warn();
    }
}

/// Says whether there were any. It stops early once the transaction has its share of locks.
pub(super) fn drop_columns(router: &Router, columns: &[&Column]) -> bool {
    for column in columns {
        alter(router, &format!("DROP COLUMN {}", quote_identifier(&column.name)));
        if lock_table::is_share_used() {
            break;
        }
    }
    !columns.is_empty()
}

fn alter(router: &Router, action: &str) {
    spi::run(&format!("ALTER TABLE {} {action}", router.parent()), &[]);
}

/// Says whether PostgreSQL allowed it.
fn try_alter(router: &Router, action: &str) -> bool {
    match attempt(|| alter(router, action)) {
        Err(error) if error.is_lock_conflict() => error.raise(),
        outcome => outcome.is_ok(),
    }
}

fn rename_column(router: &Router, old: &str, new: &str) {
    if old != new {
        alter(router, &format!("RENAME {} TO {}", quote_identifier(old), quote_identifier(new)));
    }
}

fn reshape_column(router: &Router, new: &Column, old: Option<&Column>) {
    let (name, add) = (quote_identifier(&new.name), format!("ADD COLUMN {}", new.definition()));
    let Some(old) = old else { return alter(router, &add) };
    rename_column(router, &old.name, &new.name);
    if old.name != new.name && old.default == Fill::Refused {
        // Its error names the column.
        set_default(router, &old.renamed(&new.name));
    }
    if old.full_type() == new.full_type() {
        return;
    }
    let undefault = if old.is_generated() { "" } else { &format!("ALTER {name} DROP DEFAULT,") };
    // A foreign table takes no USING clause, so some types cannot be reached in place.
    if !try_alter(router, &format!("{undefault} ALTER {name} TYPE {}", new.full_type())) {
        alter(router, &format!("DROP COLUMN {name}, {add}"));
    }
}

/// An insert that names no columns depends on their order. Only adding a column anew can move it,
/// which the routed column and those in views do not allow.
fn reorder(router: &Router, wanted: &[Column]) {
    let present = Column::of_router(router);
    let in_place = present.iter().zip(wanted).take_while(|(old, new)| old.name == new.name).count();
    let Some(first) = wanted.get(in_place) else { return };
    // Those that already follow the first in the right order can stay.
    let mut later = present.iter().skip_while(|it| it.name != first.name);
    let staying = wanted[in_place..].iter().take_while(|new| later.any(|it| it.name == new.name));
    let anew = |it: &Column| {
        format!("DROP COLUMN {}, ADD COLUMN {}", quote_identifier(&it.name), it.definition())
    };
    let actions: Vec<String> = wanted[in_place + staying.count()..].iter().map(anew).collect();
    if !actions.is_empty() {
        try_alter(router, &actions.join(", "));
    }
}

fn set_defaults(router: &Router, wanted: &[Column]) {
    let present = Column::of_router(router);
    let is_set =
        |new: &Column| present.iter().any(|old| old.name == new.name && old.has_default_of(new));
    for column in wanted.iter().filter(|it| !is_set(it)) {
        column.warn_of_default(router);
        set_default(router, column);
    }
}

fn set_default(router: &Router, column: &Column) {
    let action = match column.default_expression() {
        Some(expression) => format!("SET DEFAULT {expression}"),
        None => "DROP DEFAULT".into(),
    };
    let (parent, name) = (router.parent(), quote_identifier(&column.name));
    spi::run(&format!("ALTER TABLE ONLY {parent} ALTER {name} {action}"), &[]);
}

/// `postgres_fdw` may name the row to change by its `ctid`, which is another row's in each
/// partition or child of the shard's table. Says whether the router allowed changes until now.
pub(super) fn forbid_changes(router: &Router) -> bool {
    let (parent, allowed) = (router.parent(), allows_changes(router));
    if allowed {
        let statement = format!(
            "CREATE TRIGGER refuse_change BEFORE UPDATE OR DELETE ON {parent} EXECUTE FUNCTION shardid.refuse_change(
                 'The shards'' table is partitioned or inherited, so postgres_fdw could change the wrong row.',
                 'Run the statement on the shard''s own table.');
             ALTER TABLE ONLY {parent} ENABLE ALWAYS TRIGGER refuse_change"
        );
        spi::run(&statement, &[]);
    }
    allowed
}

pub(super) fn allow_changes(router: &Router) {
    if !allows_changes(router) {
        spi::run(&format!("DROP TRIGGER refuse_change ON {}", router.parent()), &[]);
    }
}

pub fn allows_changes(router: &Router) -> bool {
    !spi::holds(
        "SELECT true FROM pg_trigger WHERE tgrelid = $1::regclass AND tgname = 'refuse_change'",
        &[router.parent().into()],
    )
}
