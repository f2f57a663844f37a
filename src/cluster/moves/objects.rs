//! What the schemas of a moving group hold on one server.

use shardid_pg::spi::array_literal;
use shardid_pg::value::Value;

use super::group::Group;
use crate::cluster::rpc::Connection;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Table,
    PartitionedTable,
    /// A shard's `id_seq`.
    Generator,
    Sequence,
    PopulatedView,
    Other,
}

#[derive(PartialEq)]
pub struct Relation {
    pub oid: i64,
    /// Qualified and quoted.
    pub name: String,
    pub kind: Kind,
    /// How many gate triggers it has, and how many of them fire for replication too.
    pub gates: usize,
    pub gates_always_enabled: usize,
}

#[derive(PartialEq)]
pub struct Contents {
    schemas: Vec<i64>,
    /// All but the move's own tables, oldest first.
    pub relations: Vec<Relation>,
}

impl Contents {
    pub fn read(server: &Connection, group: &Group) -> Self {
        let names = array_literal(group.shards().iter().map(|it| it.schema_name()), "name");
        let schemas: Vec<i64> = server.rows(
            &format!("SELECT oid::bigint FROM pg_namespace WHERE nspname = ANY ({names})"),
            &[],
        );
        let read = |row: (i64, String, String, usize, usize)| {
            let (oid, name, kind, gates, gates_always_enabled) = row;
            let kind = match kind.as_str() {
                "r" => Kind::Table,
                "p" => Kind::PartitionedTable,
                "generator" => Kind::Generator,
                "S" => Kind::Sequence,
                "m" => Kind::PopulatedView,
                _ => Kind::Other,
            };
            Relation { oid, name, kind, gates, gates_always_enabled }
        };
        let parameters = [schemas[..].into(), group.name().into()];
        let rows = server.rows(include_str!("relations.sql"), &parameters);
        Self { schemas, relations: rows.into_iter().map(read).collect() }
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Relation> {
        self.relations.iter().filter(move |it| it.kind == kind)
    }

    pub fn names_of(&self, kind: Kind) -> Vec<&str> {
        self.of_kind(kind).map(|it| it.name.as_str()).collect()
    }

    pub fn oids(&self) -> Vec<i64> {
        self.relations.iter().map(|it| it.oid).collect()
    }

    /// The parameters of the queries that are kept beside this file: the schemas, and their relations.
    pub fn parameters(&self) -> [Value; 2] {
        [self.schemas[..].into(), self.oids()[..].into()]
    }

    /// A number that changes whenever a definition does, and is quick to work out.
    pub fn catalog_version(&self, server: &Connection) -> i64 {
        server.row(include_str!("catalog_version.sql"), &self.parameters())
    }
}

/// Something outside `schema` that would be dropped with it.
pub fn outside_dependency(server: &Connection, schema: &str) -> Option<String> {
    server.rows(include_str!("dependents.sql"), &[schema.into()]).pop()
}

pub fn has_table(server: &Connection, name: &str) -> bool {
    server.holds("SELECT to_regclass($1) IS NOT NULL", &[name.into()])
}

pub fn has_sentinel(server: &Connection, group: &Group) -> bool {
    has_table(server, &group.sentinel())
}
