//! A script as the statements and the parts in which it runs.

use shardid_pg::error::{Error, INVALID_ARGUMENT};
use shardid_pg::subtransaction::attempt;

use super::{hints, settings};
use crate::catalog::Script;
use crate::pg::parser::{self, Kind, Statement};

/// Ordinary statements that share a transaction, or one statement that cannot be in any.
pub struct Part {
    /// Each statement is on the line that it has in the script.
    pub sql: String,
    pub kind: Kind,
}

/// Without the byte-order mark that some editors begin a file with.
pub fn without_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// Whether they differ only as two checkouts of one file can.
pub fn is_same(one: &str, other: &str) -> bool {
    without_mark(one).trim().lines().eq(without_mark(other).trim().lines())
}

pub fn statements(script: &Script) -> Vec<Statement> {
    settings::under(settings::missing(script).as_deref(), || parser::statements(&script.text))
}

pub fn parts(script: &Script) -> Vec<Part> {
    let mut parts: Vec<Part> = Vec::new();
    let mut line = 1;
    for Statement { sql, kind, first_line } in statements(script) {
        require_allowed(&sql, kind);
        match parts.last_mut() {
            Some(last) if (last.kind, kind) == (Kind::Ordinary, Kind::Ordinary) => {
                last.sql.push(';')
            }
            _ => {
                line = 1;
                parts.push(Part { sql: String::new(), kind });
            }
        }
        let part = parts.last_mut().expect("there is one by now");
        part.sql += &"\n".repeat(first_line - line);
        part.sql += &sql;
        line = first_line + sql.matches('\n').count();
    }
    parts
}

fn require_allowed(statement: &str, kind: Kind) {
    match kind {
        Kind::TransactionControl => Error::new(
            INVALID_ARGUMENT,
            format!("a script cannot control transactions, as with: {}", statement.trim()),
        )
        .hint("Leave it out: the script runs in a transaction of its own.")
        .raise(),
        Kind::Nameless => Error::new(
            INVALID_ARGUMENT,
            format!("an index that is built concurrently needs a name: {}", statement.trim()),
        )
        .detail("After an interruption, one without would be built twice.")
        .raise(),
        _ => {}
    }
}

/// The parts of a script that is about to be stored as migration `name`. `hint` explains a failure to parse.
pub fn checked_parts(name: &str, script: &Script, hint: hints::Hint) -> Vec<Part> {
    let parts = attempt(|| parts(script)).unwrap_or_else(|error| {
        let settings = settings::missing(script);
        let line = settings::under(settings.as_deref(), || parser::line_of_error(&script.text));
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        let error = error.about(&format!("migration \"{name}\"{line}"));
        hint(&script.text).into_iter().fold(error, Error::or_hint).raise()
    });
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

/// A statement for a new shard, whose tables nobody uses yet, so that it can run in a transaction.
pub fn for_new_shard(statement: Statement) -> Option<Statement> {
    match statement.kind {
        Kind::Concurrent => {
            Some(Statement { sql: without_concurrently(&statement.sql), ..statement })
        }
        Kind::Upkeep => None,
        _ => Some(statement),
    }
}

/// The word may also be in a comment or a name, so the grammar says which one is the keyword.
fn without_concurrently(statement: &str) -> String {
    const KEYWORD: &str = "concurrently";
    let is_ordinary = |sql: &String| {
        attempt(|| matches!(parser::statements(sql)[..], [Statement { kind: Kind::Ordinary, .. }]))
            .unwrap_or(false)
    };
    (statement.to_ascii_lowercase().match_indices(KEYWORD))
        .map(|(at, _)| format!("{} {}", &statement[..at], &statement[at + KEYWORD.len()..]))
        .find(is_ordinary)
        .unwrap_or_else(|| statement.into())
}
