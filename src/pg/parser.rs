//! Splitting a script with PostgreSQL's own grammar.

use pgrx::pg_sys::{self, NodeTag};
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

/// Each statement's text and kind. A syntax error is raised.
pub fn statements(script: &str) -> Vec<(String, Kind)> {
    let script = text::encode_c(script);
    // SAFETY: the parser returns null or a list of `RawStmt`, each with a statement.
    unsafe {
        let list = pg_sys::pg_parse_query(script.as_ptr());
        let length = list.as_ref().map_or(0, |list| list.length as usize);
        (0..length)
            .map(|index| {
                let raw = &*(*(*list).elements.add(index)).ptr_value.cast::<pg_sys::RawStmt>();
                let rest = &script.as_bytes()[raw.stmt_location.max(0) as usize..];
                let bytes = if raw.stmt_len > 0 { &rest[..raw.stmt_len as usize] } else { rest };
                (text::decode(bytes).into_owned(), kind_of(raw.stmt))
            })
            .collect()
    }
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
