//! The triggers that keep writes to a moving shard on its one owner.
//!
//! Each write takes the lock that minting takes, on the shard's sequence, and then reads the map
//! as last committed. So one stronger lock waits for all of the shard's writers, however many
//! tables it has, and one row of the map turns away all later ones, however old their snapshots.

use shardid_core::id::Shard;
use shardid_pg::error::{Error, RETRY};

use super::endpoints::Endpoint;
use super::group::Group;
use super::objects::{Contents, Kind};
use super::waits::{self, Excludes};
use crate::catalog::Placement;
use crate::generator::shards;
use crate::pg::relation::{self, Lock};

/// A statement's trigger misses a write that comes through the table's parent or from
/// replication. A row's misses a statement that finds no row, because only the new owner has it,
/// and comes after a default has failed on a stopped sequence.
const TRIGGERS: [(&str, &str, &str); 2] = [
    ("shardid_gate", "INSERT OR UPDATE OR DELETE OR TRUNCATE", "STATEMENT"),
    ("shardid_row_gate", "INSERT OR UPDATE OR DELETE", "ROW"),
];

/// Raises unless a table of this schema may be written to.
pub fn pass(schema: &str) {
    let Some(shard) = Shard::from_schema_name(schema) else {
        Error::new(RETRY, format!("schema {schema} is the old copy of a shard that has moved"))
            .hint("Find the shard in shardid.shard_map, and retry the transaction there.")
            .raise()
    };
    lock(shard, Lock::RowExclusive);
    if !Placement::of(shard).is_some_and(|row| row.is_served_here()) {
        Error::handed_over(shard).raise();
    }
}

/// Waits for the shard's writers and minters, and holds back others until the transaction ends.
pub fn hold(shard: Shard) {
    lock(shard, Lock::Exclusive);
}

fn lock(shard: Shard, mode: Lock) {
    if let Some(sequence) = shards::own_sequence(shard) {
        relation::lock(sequence, mode);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stops {
    Everyone,
    AllButReplication,
}

/// A table at a time, so that no writer of two is caught between them.
pub(super) fn add(server: &Endpoint, contents: &Contents, stops: Stops) {
    for relation in &contents.relations {
        let triggers = match relation.kind {
            Kind::Table => &TRIGGERS[..],
            Kind::PartitionedTable => &TRIGGERS[..1],
            _ => continue,
        };
        let table = &relation.name;
        let statements = triggers.iter().map(|(name, events, level)| {
            let always = format!("ALTER TABLE ONLY {table} ENABLE ALWAYS TRIGGER {name};");
            format!(
                "CREATE OR REPLACE TRIGGER {name} BEFORE {events} ON {table}
                 FOR EACH {level} EXECUTE FUNCTION shardid.gate(); {}",
                if stops == Stops::Everyone { &always } else { "" }
            )
        });
        if relation.gates_always_enabled < triggers.len() {
            let sql: String = statements.collect();
            waits::run_locking(server, &[relation.oid], Excludes::Writers, &sql);
        }
    }
}

pub(super) fn remove(server: &Endpoint, contents: &Contents) {
    for relation in contents.relations.iter().filter(|it| it.gates > 0) {
        let table = &relation.name;
        let drops = TRIGGERS.map(|(name, ..)| format!("DROP TRIGGER IF EXISTS {name} ON {table}"));
        waits::run_locking(server, &[relation.oid], Excludes::Everyone, &drops.join("; "));
    }
}

/// Raises if someone has made a table anew or turned off its gate, since writes could then be lost.
pub(super) fn require_all(group: &Group, source: &Contents) {
    if let Some(open) =
        source.of_kind(Kind::Table).find(|it| it.gates_always_enabled != TRIGGERS.len())
    {
        group
            .spoilt(&format!("table {} was created or altered during the move", open.name))
            .raise();
    }
}
