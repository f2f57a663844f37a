//! A script as the parts in which it runs.

use shardid_pg::error::{Error, INVALID_ARGUMENT};
use shardid_pg::subtransaction::{self, attempt};

use crate::pg::parser::{self, Kind};

/// Ordinary statements that share a transaction, or one statement that cannot be in any.
pub struct Part {
    pub sql: String,
    pub kind: Kind,
}

pub fn parts(script: &str) -> Vec<Part> {
    let mut parts: Vec<Part> = Vec::new();
    for (sql, kind) in parser::statements(script) {
        match (kind, parts.last_mut()) {
            (Kind::TransactionControl, _) => Error::new(
                INVALID_ARGUMENT,
                format!("a script cannot control transactions, as with: {}", sql.trim()),
            )
            .hint("Leave it out: the script runs in a transaction of its own.")
            .raise(),
            (Kind::Nameless, _) => Error::new(
                INVALID_ARGUMENT,
                format!("an index that is built concurrently needs a name: {}", sql.trim()),
            )
            .detail("After an interruption, one without would be built twice.")
            .raise(),
            (Kind::Ordinary, Some(last)) if last.kind == Kind::Ordinary => {
                last.sql += &format!("\n;{sql}")
            }
            _ => parts.push(Part { sql, kind }),
        }
    }
    parts
}

/// The parts of a script that is about to be stored as migration `name`.
pub fn checked_parts(name: &str, script: &str) -> Vec<Part> {
    let parts = subtransaction::about(&format!("migration \"{name}\""), || parts(script));
    if name.is_empty() || parts.is_empty() {
        Error::new(
            INVALID_ARGUMENT,
            format!("migration \"{name}\" needs a name and at least one statement"),
        )
        .raise();
    }
    parts
}

pub fn needs_own_connection(parts: &[Part]) -> bool {
    parts.iter().any(|part| part.kind != Kind::Ordinary)
}

/// The script for a new shard, whose tables nobody uses yet, so that it can run in one transaction.
pub fn for_new_shard(script: &str) -> String {
    let in_transaction = |part: Part| match part.kind {
        Kind::Concurrent => Some(without_concurrently(&part.sql)),
        Kind::Upkeep => None,
        _ => Some(part.sql),
    };
    parts(script).into_iter().filter_map(in_transaction).collect::<Vec<_>>().join("\n;")
}

/// The word may also be in a comment or a name, so the grammar says which one is the keyword.
fn without_concurrently(statement: &str) -> String {
    const KEYWORD: &str = "concurrently";
    let is_ordinary = |sql: &String| {
        attempt(|| matches!(parser::statements(sql)[..], [(_, Kind::Ordinary)])).unwrap_or(false)
    };
    (statement.to_ascii_lowercase().match_indices(KEYWORD))
        .map(|(at, _)| format!("{} {}", &statement[..at], &statement[at + KEYWORD.len()..]))
        .find(is_ordinary)
        .unwrap_or_else(|| statement.into())
}
