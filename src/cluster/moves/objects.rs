//! What a moving shard's schema holds on one server.

use shardid_pg::value::Value;

use crate::catalog::Move;
use crate::cluster::rpc::Connection;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Table,
    PartitionedTable,
    Sequence,
    MaterializedView,
    Other,
}

pub struct Relation {
    /// Qualified and quoted.
    pub name: String,
    pub kind: Kind,
    pub is_populated: bool,
    pub forces_row_security: bool,
    /// How many gate triggers it has, and how many of them fire for replication too.
    pub gates: usize,
    pub gates_always_enabled: usize,
}

/// The parameters of the queries over a schema that are kept beside this file.
pub fn parameters(current: &Move) -> [Value; 2] {
    [&current.shard.schema_name(), &current.name].map(Value::from)
}

/// All but the sentinel table, oldest first.
pub fn relations(server: &Connection, current: &Move) -> Vec<Relation> {
    type Row = (String, String, bool, bool, usize, usize);
    let read =
        |(name, kind, is_populated, forces_row_security, gates, gates_always_enabled): Row| {
            let kind = match kind.as_str() {
                "r" => Kind::Table,
                "p" => Kind::PartitionedTable,
                "S" => Kind::Sequence,
                "m" => Kind::MaterializedView,
                _ => Kind::Other,
            };
            Relation { name, kind, is_populated, forces_row_security, gates, gates_always_enabled }
        };
    server.rows(include_str!("relations.sql"), &parameters(current)).into_iter().map(read).collect()
}

pub fn names_of(kind: Kind, server: &Connection, current: &Move) -> Vec<String> {
    relations(server, current).into_iter().filter(|it| it.kind == kind).map(|it| it.name).collect()
}

/// Something outside `schema` that would be dropped with it.
pub fn outside_dependency(server: &Connection, current: &Move, schema: &str) -> Option<String> {
    server.rows(include_str!("dependents.sql"), &[schema.into(), (&current.name).into()]).pop()
}

pub fn has_sentinel(server: &Connection, current: &Move) -> bool {
    server.holds("SELECT to_regclass($1) IS NOT NULL", &[(&current.sentinel()).into()])
}
