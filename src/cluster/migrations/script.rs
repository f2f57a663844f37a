//! A script as the parts in which it runs.

use pgrx::PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE;

use crate::error::Error;
use crate::pg::failure::attempt;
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
                ERRCODE_INVALID_PARAMETER_VALUE,
                format!("a script cannot control transactions, as with: {}", sql.trim()),
            )
            .hint("Leave it out: the script runs in a transaction of its own.")
            .raise(),
            (Kind::Nameless, _) => Error::new(
                ERRCODE_INVALID_PARAMETER_VALUE,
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
        attempt(|| matches!(parser::statements(sql)[..], [(_, Kind::Ordinary)]))
            .map_err(|failure| failure.unless_cancelled())
            .unwrap_or(false)
    };
    (statement.to_ascii_lowercase().match_indices(KEYWORD))
        .map(|(at, _)| format!("{} {}", &statement[..at], &statement[at + KEYWORD.len()..]))
        .find(is_ordinary)
        .unwrap_or_else(|| statement.into())
}
