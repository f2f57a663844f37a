//! The check that keeps a row in the shard where its router looks for it. PostgreSQL does not
//! enforce the bounds of a foreign partition, so each shard's table has one of its own.

use pgrx::PgSqlErrorCode::ERRCODE_CHECK_VIOLATION;
use shardid_core::id::{SEQUENCE_BITS, Shard};

use super::{Kind, Router, shard_count};
use crate::cluster::node::Node;
use crate::cluster::{patience, servers};
use crate::error::Error;
use crate::spi::{self, quote_identifier, quote_literal};

pub const PREFIX: &str = "route_";

impl Router {
    pub fn guard_name(&self) -> String {
        format!("{PREFIX}{}", self.name)
    }

    /// Built-in operators and literals only, so that a restore can check it at any point.
    fn belongs_in(&self, shard: Shard) -> String {
        let (column, count) = (quote_identifier(&self.column), shard_count());
        let home = match self.kind {
            Kind::Id => format!("({column} >> {SEQUENCE_BITS}) & {}", Shard::LIMIT - 1),
            Kind::Key => {
                // Read as unsigned, a negative key is 2^64 higher.
                let shift = (1_i128 << 64) % i128::from(count) + i128::from(count);
                format!(
                    "({column} % {count} + CASE WHEN {column} < 0 THEN {shift} ELSE 0 END) % {count}"
                )
            }
        };
        format!("{column} IS NOT NULL AND {home} = {shard}")
    }

    /// The statement that gives a shard's table its check.
    pub fn add_guard(&self, shard: Shard) -> String {
        let (table, name) = (self.table_in(shard), quote_identifier(self.guard_name()));
        format!("ALTER TABLE {table} ADD CONSTRAINT {name} CHECK ({})", self.belongs_in(shard))
    }

    /// The shards of a server whose table has the check.
    pub fn guards_on(&self, node: &Node) -> Vec<Guard> {
        let query = format!(
            "SELECT connamespace::regnamespace::text AS schema, convalidated
             FROM pg_constraint JOIN pg_class t ON t.oid = conrelid WHERE conname = {} AND relname = {}",
            quote_literal(self.guard_name()), quote_literal(&self.table)
        );
        let guards = node.rows(&query, |row| {
            let shard = Shard::from_schema_name(&row.text("schema"))?;
            Some(Guard { shard, is_valid: row.flag("convalidated") })
        });
        guards.into_iter().flatten().collect()
    }

    pub(super) fn require_no_stray(&self, node: &Node, shard: Shard) {
        let (table, column) = (self.table_in(shard), quote_identifier(&self.column));
        let stray = node.value(&format!(
            "SELECT coalesce({column}::text, 'null') FROM {table} WHERE NOT ({}) LIMIT 1",
            self.belongs_in(shard)
        ));
        if let Some(value) = stray {
            Error::new(
                ERRCODE_CHECK_VIOLATION,
                format!("cannot route by {column}: {table} has a row with {value}, which is not of shard {shard}"),
            )
            .hint("Check the column and the kind, or move the row to its shard.")
            .raise();
        }
    }

    /// Writers wait only while a check is added, and not while it is validated.
    pub(super) fn guard(&self, node: &Node, shards: &[Shard]) {
        let (present, name) = (self.guards_on(node), quote_identifier(self.guard_name()));
        for shard in shards {
            let (table, guard) =
                (self.table_in(*shard), present.iter().find(|it| it.shard == *shard));
            if guard.is_none() {
                patience::run(node, &table, &format!("{} NOT VALID", self.add_guard(*shard)));
            }
            if guard.is_none_or(|guard| !guard.is_valid) {
                node.run(&format!("ALTER TABLE {table} VALIDATE CONSTRAINT {name}"));
            }
        }
    }

    /// `postgres_fdw` may name the row to change by its `ctid`, which is another row's in each
    /// partition or child of the shard's table.
    pub(super) fn forbid_unsafe_changes(&self, node: &Node, sample: Shard) {
        let has_children = node.holds(&format!(
            "SELECT relkind = 'p' OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = oid)
             FROM pg_class WHERE oid = {}::regclass",
            quote_literal(self.table_in(sample))
        ));
        let parent = self.parent();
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

    pub(super) fn unguard(&self, node: &Node) {
        let name = quote_identifier(self.guard_name());
        for table in self.guards_on(node).iter().map(|guard| self.table_in(guard.shard)) {
            patience::run(node, &table, &format!("ALTER TABLE {table} DROP CONSTRAINT {name}"));
        }
    }
}

/// Adds the guards that a migration has lost, as by making a table anew.
pub fn restore_all() {
    for router in Router::in_service() {
        for (server, shards) in servers::holdings() {
            let guards = router.guards_on(&Node::reach(&server));
            if !shards.iter().all(|shard| guards.iter().any(|it| it.shard == *shard && it.is_valid))
            {
                router.guard(&Node::connect(&server), &shards);
            }
        }
    }
}

pub struct Guard {
    pub shard: Shard,
    pub is_valid: bool,
}
