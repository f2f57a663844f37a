//! Splitting a script with PostgreSQL's own grammar.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use pgrx::pg_guard;
use pgrx::pg_sys::{self, NodeTag};
use shardid_pg::subtransaction::attempt;
use shardid_pg::text;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Ordinary,
    /// `CREATE INDEX CONCURRENTLY` or `DROP INDEX CONCURRENTLY`.
    Concurrent,
    /// `CREATE INDEX CONCURRENTLY` that leaves the name to PostgreSQL.
    Nameless,
    /// `VACUUM` or `REINDEX`, which change no definition.
    Upkeep,
    /// `BEGIN`, `COMMIT` and their like.
    TransactionControl,
}

pub struct Statement {
    pub sql: String,
    pub kind: Kind,
    /// The line of the script, from 1, on which `sql` begins. That may be with a comment.
    pub first_line: usize,
}

/// A syntax error is raised.
pub fn statements(script: &str) -> Vec<Statement> {
    let script = text::encode_c(script);
    let (mut counted, mut first_line) = (0, 1);
    // SAFETY: the parser returns null or a list of `RawStmt`, each with a statement.
    unsafe {
        let list = pg_sys::pg_parse_query(script.as_ptr());
        let length = list.as_ref().map_or(0, |list| list.length as usize);
        (0..length)
            .map(|index| {
                let raw = &*(*(*list).elements.add(index)).ptr_value.cast::<pg_sys::RawStmt>();
                let (before, rest) = script.as_bytes().split_at(raw.stmt_location.max(0) as usize);
                first_line += before[counted..].iter().filter(|byte| **byte == b'\n').count();
                counted = before.len();
                let bytes = if raw.stmt_len > 0 { &rest[..raw.stmt_len as usize] } else { rest };
                Statement {
                    sql: text::decode(bytes).into_owned(),
                    kind: kind_of(raw.stmt),
                    first_line,
                }
            })
            .collect()
    }
}

/// The line, from 1, of a script's syntax error. A caught error has lost its position, so this parses it again.
pub fn line_of_error(script: &str) -> Option<usize> {
    let position: Cell<c_int> = Cell::new(0);
    // SAFETY: the callback and the cell outlive their time on the stack, which `Restore` ends.
    unsafe {
        struct Restore(*mut pg_sys::ErrorContextCallback);
        impl Drop for Restore {
            fn drop(&mut self) {
                // SAFETY: this is the entry that was on top before.
                unsafe { pg_sys::error_context_stack = self.0 }
            }
        }
        let restore = Restore(pg_sys::error_context_stack);
        let (previous, arg) = (restore.0, position.as_ptr().cast());
        let mut entry =
            pg_sys::ErrorContextCallback { previous, callback: Some(note_position), arg };
        pg_sys::error_context_stack = &raw mut entry;
        _ = attempt(|| statements(script)).err()?;
    }
    // It counts characters, from 1.
    let before = usize::try_from(position.get() - 1).ok()?;
    Some(1 + script.chars().take(before).filter(|it| *it == '\n').count())
}

#[pg_guard]
unsafe extern "C-unwind" fn note_position(position: *mut c_void) {
    // SAFETY: an error is being reported, and the argument is the cell of `line_of_error`.
    unsafe { position.cast::<c_int>().write(pg_sys::geterrposition()) }
}

/// # Safety
/// `node` is a parse node.
unsafe fn kind_of(node: *mut pg_sys::Node) -> Kind {
    // SAFETY: the tag says which struct the node is.
    unsafe {
        match (*node).type_ {
            NodeTag::T_IndexStmt if (*node.cast::<pg_sys::IndexStmt>()).concurrent => {
                let is_named = !(*node.cast::<pg_sys::IndexStmt>()).idxname.is_null();
                if is_named { Kind::Concurrent } else { Kind::Nameless }
            }
            NodeTag::T_DropStmt if (*node.cast::<pg_sys::DropStmt>()).concurrent => {
                Kind::Concurrent
            }
            NodeTag::T_VacuumStmt if (*node.cast::<pg_sys::VacuumStmt>()).is_vacuumcmd => {
                Kind::Upkeep
            }
            NodeTag::T_ReindexStmt => Kind::Upkeep,
            NodeTag::T_TransactionStmt => Kind::TransactionControl,
            _ => Kind::Ordinary,
        }
    }
}
