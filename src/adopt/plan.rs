//! Which columns must become `bigint` for a key to hold IDs.

use pgrx::pg_sys::Oid;
use shardid_pg::spi;

use super::key::Key;

/// A column that holds the key's values, and is too narrow for an ID.
pub struct NarrowColumn {
    pub relation: Oid,
    pub number: i16,
    /// Qualified and quoted.
    pub table: String,
    /// Quoted.
    pub column: String,
    pub type_name: String,
    /// It is widened through its parent table.
    pub is_inherited: bool,
    /// What PostgreSQL would not widen it under, as a list for a message.
    pub obstacles: Option<String>,
}

/// The key's own table comes first, and each table's columns are together.
pub fn narrow_columns(key: &Key) -> Vec<NarrowColumn> {
    spi::select(
        include_str!("narrow_columns.sql"),
        &[key.table.oid.into(), key.column.as_str().into()],
        |row| NarrowColumn {
            relation: row.get("relation"),
            number: row.get("attnum"),
            table: row.text("table"),
            column: row.text("column"),
            type_name: row.text("type"),
            is_inherited: row.get("is_inherited"),
            obstacles: row.nullable_text("obstacles"),
        },
    )
}

impl NarrowColumn {
    /// The size of its table, with the indexes that a rewrite rebuilds.
    pub fn table_bytes(&self) -> i64 {
        spi::value("SELECT pg_total_relation_size($1::regclass)", &[self.table.as_str().into()])
            .unwrap_or(0)
    }
}
