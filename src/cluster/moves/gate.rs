//! The triggers that keep writes to a moving shard on its one owner.
//!
//! Each write takes the lock that minting takes, on the shard's sequence, and then reads the map
//! as last committed. So one stronger lock waits for all of the shard's writers, however many
//! tables it has, and one row of the map turns away all later ones, however old their snapshots.

use shardid_core::id::Shard;

use super::Move;
use crate::catalog::{Placement, handed_over};
use crate::cluster::node::Node;
use crate::cluster::patience;
use crate::error::{Error, RETRY};
use crate::generator::shards;
use crate::pg::relation::{self, Lock};

/// A statement's trigger misses a write that comes through the table's parent or from
/// replication. A row's misses a statement that finds no row, because only the new owner has it.
const TRIGGERS: [(&str, &str, &str); 2] = [
    ("shardid_gate", "UPDATE OR DELETE OR TRUNCATE", "STATEMENT"),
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
        handed_over(shard).raise();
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
pub enum Stops {
    Everyone,
    AllButReplication,
}

impl Move {
    /// A table at a time, so that no writer of two is caught between them.
    pub(super) fn add_gates(&self, node: &Node, stops: Stops) {
        let plain = self.relations(node, 'r').into_iter().map(|table| (table, &TRIGGERS[..]));
        let partitioned =
            self.relations(node, 'p').into_iter().map(|table| (table, &TRIGGERS[..1]));
        for (table, triggers) in plain.chain(partitioned) {
            let statements = triggers.iter().map(|(name, events, level)| {
                let always = format!("ALTER TABLE ONLY {table} ENABLE ALWAYS TRIGGER {name}");
                format!(
                    "CREATE OR REPLACE TRIGGER {name} BEFORE {events} ON {table}
                     FOR EACH {level} EXECUTE FUNCTION shardid.gate(); {}",
                    if stops == Stops::Everyone { &always } else { "" }
                )
            });
            patience::run(node, &table, &statements.collect::<Vec<_>>().join("; "));
        }
    }

    pub(super) fn remove_gates(&self, node: &Node) {
        let gated =
            "SELECT DISTINCT name AS item FROM relations r JOIN pg_trigger ON tgrelid = r.oid
                     WHERE tgfoid = 'shardid.gate'::regproc";
        for table in node.items(&self.query(gated)) {
            let drops =
                TRIGGERS.map(|(name, ..)| format!("DROP TRIGGER IF EXISTS {name} ON {table}"));
            patience::run(node, &table, &drops.join("; "));
        }
    }

    /// Raises if someone has made a table anew or turned off its gate, since writes could then be lost.
    pub(super) fn require_gates(&self, source: &Node) {
        let open = "SELECT name AS item FROM relations r WHERE relkind = 'r' AND 2 <> (
                        SELECT count(*) FROM pg_trigger
                        WHERE tgrelid = r.oid AND tgfoid = 'shardid.gate'::regproc AND tgenabled = 'A')";
        if let Some(table) = source.items(&self.query(open)).first() {
            self.refusal(&format!("table {table} was created or altered during the move"))
                .hint(format!("Abort the move, and begin it again: {}", self.abort_command()))
                .raise();
        }
    }
}
