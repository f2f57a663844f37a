//! A router's columns, which follow those of the shards' table.

use shardid_core::id::Shard;

use super::{Router, shard_count};
use crate::cluster::node::Node;
use crate::cluster::patience;
use crate::error::{Error, NULL_ARGUMENT, WRONG_STATE};
use crate::pg::failure::attempt;
use crate::spi::{self, quote_identifier, quote_literal};

#[derive(Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub type_name: String,
    collation: Option<String>,
    is_generated: bool,
    default: Option<String>,
}

impl Column {
    pub fn all(node: &Node, table: &str) -> Vec<Self> {
        let schema = table.split_inclusive('.').next().unwrap_or_default();
        let query = include_str!("columns.sql").replace("$table", &quote_literal(table));
        node.rows(&query, |row| {
            let (name, type_name) = (row.text("name"), row.text("type"));
            let default = row.nullable("default").map(|expression| {
                let is_the_shards = ["next_id", "nextval", "shard_default", schema];
                if is_the_shards.iter().any(|word| expression.contains(word)) {
                    format!("shardid.shard_default({})::{type_name}", quote_literal(&name))
                } else {
                    expression
                }
            });
            let (collation, is_generated) = (row.nullable("collation"), row.flag("is_generated"));
            Self { name, type_name, collation, is_generated, default }
        })
    }

    fn full_type(&self) -> String {
        let collation = self.collation.as_ref().map(|name| format!(" COLLATE {name}"));
        format!("{}{}", self.type_name, collation.unwrap_or_default())
    }

    /// `postgres_fdw` leaves a generated column to the shard, whatever its expression is here.
    fn bare_definition(&self) -> String {
        let generated = if self.is_generated { " GENERATED ALWAYS AS (NULL) STORED" } else { "" };
        format!("{} {}{generated}", quote_identifier(&self.name), self.full_type())
    }

    pub fn definition(&self) -> String {
        let default = self.default.as_ref().map(|expression| format!(" DEFAULT ({expression})"));
        self.bare_definition() + &default.unwrap_or_default()
    }
}

/// Stands in for a default that only the shard can work out. Without it, the shard would get a null.
pub fn refuse_shard_default(column: &str) -> ! {
    Error::new(
        NULL_ARGUMENT,
        format!("an insert through a router must give column \"{column}\" a value"),
    )
    .detail("Its default belongs to a shard.")
    .hint("For an ID, use next_id_for(key).")
    .raise()
}

/// Once a migration has reached this shard, drops from the routers what it dropped there, so
/// that they work on the shards on both sides of it. Says whether it changed anything.
pub fn follow_drops(node: &Node, sample: Shard) -> bool {
    let routers = Router::in_service();
    let follow_all = || routers.iter().filter(|it| it.follow_drops(node, sample)).count();
    !routers.is_empty() && patience::here("the routers", follow_all) > 0
}

/// Makes every router like this shard's table.
pub fn follow(node: &Node, sample: Shard) {
    let routers = Router::in_service();
    patience::here("the routers", || routers.iter().for_each(|it| it.follow(node, sample)));
}

struct Pairing<'a> {
    /// Each wanted column, and the present one that becomes it.
    kept: Vec<(&'a Column, Option<&'a Column>)>,
    dropped: Vec<&'a Column>,
}

/// A new name in the place of a lost one is taken for a rename, which keeps the columns' order.
/// A router holds no data, so a wrong guess does no harm.
fn pair<'a>(present: &'a [Column], wanted: &'a [Column]) -> Pairing<'a> {
    let named = |columns: &'a [Column], name: &str| columns.iter().find(|it| it.name == name);
    let kept: Vec<_> = (wanted.iter().enumerate())
        .map(|(place, new)| {
            let renamed = present.get(place).filter(|old| named(wanted, &old.name).is_none());
            let old = named(present, &new.name).or(renamed);
            (new, old.filter(|old| old.is_generated == new.is_generated))
        })
        .collect();
    let dropped = present.iter().filter(|old| kept.iter().all(|it| it.1 != Some(old))).collect();
    Pairing { kept, dropped }
}

impl Router {
    /// The router under the names that its table and column now have in a shard. Its guard follows a rename.
    fn as_in(&self, node: &Node, shard: Shard) -> Option<Self> {
        let [guard, table, column] =
            [&self.guard_name(), &self.table, &self.column].map(quote_literal);
        let query = format!(
            "SELECT relname, attname FROM pg_class t JOIN pg_attribute ON attrelid = t.oid
             LEFT JOIN pg_constraint ON (conrelid, conkey[1], conname) = (t.oid, attnum, {guard}) AND conislocal
             WHERE relnamespace = '{}'::regnamespace AND (conislocal OR (relname, attname) = ({table}, {column}))
             ORDER BY conislocal",
            shard.schema_name()
        );
        let found = node.rows(&query, |row| (row.text("relname"), row.text("attname")));
        // LIKE copies a guard to another table.
        let renamed = found.first().filter(|_| found.len() == 1);
        let (table, column) = found.iter().find(|it| it.0 == self.table).or(renamed)?.clone();
        Some(Self { name: self.name.clone(), table, column, ..*self })
    }

    fn follow_drops(&self, node: &Node, sample: Shard) -> bool {
        let Some(now) = self.as_in(node, sample) else { return false };
        let wanted = Column::all(node, &now.table_in(sample));
        let present = Column::all(&Node::Here, &self.parent());
        let mut dropped = pair(&present, &wanted).dropped;
        dropped.retain(|column| column.name != self.column);
        dropped.iter().for_each(|column| self.drop_column(column));
        !dropped.is_empty()
    }

    fn follow(&self, node: &Node, sample: Shard) {
        let Some(now) = self.as_in(node, sample) else {
            pgrx::warning!("dropping router \"{}\": its table or its column is gone", self.name);
            self.forget();
            return;
        };
        let mut wanted = Column::all(node, &now.table_in(sample));
        let mut present = Column::all(&Node::Here, &self.parent());
        let key = present.iter_mut().find(|it| it.name == self.column);
        if let Some((old, new)) = key.zip(wanted.iter_mut().find(|it| it.name == now.column)) {
            old.name.clone_from(&new.name);
            if new.type_name != old.type_name {
                Error::new(
                    WRONG_STATE,
                    format!("router \"{}\" cannot change the type of its routed column", self.name),
                )
                .hint(format!("Run {} and {}", self.drop_command(), now.create_command()))
                .warn();
                new.clone_from(old);
            }
        }
        let Pairing { kept, dropped } = pair(&present, &wanted);
        dropped.iter().for_each(|column| self.drop_column(column));
        self.take_names_of(&now);
        now.forbid_unsafe_changes(node, sample);
        kept.iter().for_each(|(new, old)| self.shape_column(new, *old));
    }

    fn alter(&self, action: &str) {
        spi::run(&format!("ALTER TABLE {} {action}", self.parent()), &[]);
    }

    fn drop_column(&self, column: &Column) {
        self.alter(&format!("DROP COLUMN {}", quote_identifier(&column.name)));
    }

    fn rename_column(&self, old: &str, new: &str) {
        if old != new {
            self.alter(&format!("RENAME {} TO {}", quote_identifier(old), quote_identifier(new)));
        }
    }

    fn take_names_of(&self, now: &Self) {
        self.rename_column(&self.column, &now.column);
        for shard in Shard::first(shard_count()).filter(|_| now.table != self.table) {
            let (partition, table) = (self.partition(shard), quote_literal(&now.table));
            spi::run(
                &format!("ALTER FOREIGN TABLE {partition} OPTIONS (SET table_name {table})"),
                &[],
            );
        }
        spi::run(
            "UPDATE shardid.routers SET table_name = $2, column_name = $3 WHERE name = $1",
            &[self.name.as_str().into(), now.table.as_str().into(), now.column.as_str().into()],
        );
    }

    fn shape_column(&self, new: &Column, old: Option<&Column>) {
        let name = quote_identifier(&new.name);
        let add = || self.alter(&format!("ADD COLUMN {}", new.bare_definition()));
        match old {
            Some(old) if old == new => return,
            Some(old) => self.rename_column(&old.name, &new.name),
            None => add(),
        }
        if old.is_some_and(|old| old.default.is_some()) {
            self.alter(&format!("ALTER COLUMN {name} DROP DEFAULT"));
        }
        if old.is_some_and(|old| old.full_type() != new.full_type()) {
            // A foreign table takes no USING clause, so some types cannot be reached in place.
            if let Err(failure) =
                attempt(|| self.alter(&format!("ALTER COLUMN {name} TYPE {}", new.full_type())))
            {
                failure.unless_cancelled();
                self.drop_column(new);
                add();
            }
        }
        if let Some(default) = &new.default {
            self.alter(&format!("ALTER COLUMN {name} SET DEFAULT {default}"));
        }
    }
}
