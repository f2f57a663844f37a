//! The column to adopt, and what it holds.

use pgrx::PgSqlErrorCode::{
    ERRCODE_DATATYPE_MISMATCH, ERRCODE_UNDEFINED_COLUMN, ERRCODE_UNDEFINED_TABLE,
    ERRCODE_WRONG_OBJECT_TYPE,
};
use pgrx::pg_sys::Oid;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi;

use super::old_sequence::OldSequence;

pub struct Table {
    pub oid: Oid,
    /// Qualified and quoted.
    pub name: String,
    pub schema: String,
}

impl Table {
    pub fn find(oid: Oid) -> Self {
        let query =
            "SELECT oid::regclass::text AS name, relnamespace::regnamespace::text AS schema,
                            relkind IN ('r', 'p') AS is_table
                     FROM pg_class WHERE oid = $1";
        let read = |row: &spi::Row| {
            (Self { oid, name: row.text("name"), schema: row.text("schema") }, row.get("is_table"))
        };
        match spi::select(query, &[oid.into()], read).pop() {
            Some((table, true)) => table,
            Some((Self { name, .. }, false)) => Error::new(
                ERRCODE_WRONG_OBJECT_TYPE,
                format!("cannot adopt {name}: it is not a table"),
            )
            .hint("Adopt the table that holds the rows.")
            .raise(),
            None => Error::new(
                ERRCODE_UNDEFINED_TABLE,
                format!("relation with OID {} does not exist", oid.to_u32()),
            )
            .raise(),
        }
    }
}

pub struct Key {
    pub table: Table,
    /// As the catalog spells it.
    pub column: String,
}

impl Key {
    /// `typed` is the column's exact name, or else that name as SQL would read it, or in any case.
    pub fn find(table: Table, typed: &str) -> Self {
        const QUERY: &str = r#"
            SELECT attname::text, format_type(atttypid, atttypmod) AS type,
                   atttypid::regtype = ANY ('{int2,int4,int8}'::regtype[]) AS is_integer, attgenerated <> '' AS is_generated,
                   (SELECT min(inhparent::regclass::text) FROM pg_inherits
                    WHERE inhrelid = attrelid AND attinhcount > 0) AS parent
            FROM pg_attribute, array_position(
                ARRAY[$2 IN (attname, '"' || replace(attname, '"', '""') || '"'), attname = lower($2), lower(attname) = lower($2)],
                true) AS closeness
            WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND closeness IS NOT NULL
            ORDER BY closeness, attnum LIMIT 1"#;
        let found = spi::select(QUERY, &[table.oid.into(), typed.into()], |row| {
            let column = row.text("attname");
            let refuse = |code, problem: &str| {
                let column = spi::quote_identifier(&column);
                Error::new(code, format!("cannot adopt {}.{column}: {problem}", table.name))
            };
            if let Some(parent) = row.nullable_text("parent") {
                refuse(WRONG_STATE, &format!("it is inherited from {parent}"))
                    .hint(format!("Adopt {parent}, which covers its partitions and children."))
                    .raise();
            }
            if !row.get::<bool>("is_integer") {
                refuse(ERRCODE_DATATYPE_MISMATCH, &format!("its type is {}", row.text("type")))
                    .hint("Adopt a column of type smallint, integer or bigint.")
                    .raise();
            }
            if row.get("is_generated") {
                refuse(WRONG_STATE, "it is computed from other columns")
                    .hint("First run ALTER TABLE ... ALTER COLUMN ... DROP EXPRESSION.")
                    .raise();
            }
            column
        });
        let column = found.into_iter().next().unwrap_or_else(|| {
            Error::new(
                ERRCODE_UNDEFINED_COLUMN,
                format!("column \"{typed}\" of table {} does not exist", table.name),
            )
            .hint("Name the key column: shardid.adopt(table_name, column_name).")
            .raise()
        });
        Self { table, column }
    }

    pub fn quoted_column(&self) -> String {
        spi::quote_identifier(&self.column)
    }

    pub fn name(&self) -> String {
        format!("{}.{}", self.table.name, self.quoted_column())
    }

    pub fn old_sequences(&self) -> Vec<OldSequence> {
        OldSequence::of(self.table.oid, &self.column)
    }

    /// The highest ID in the table, or given out by its sequence to a row since deleted.
    pub fn highest_id(&self) -> Option<i64> {
        let given_out = self.old_sequences().into_iter().filter_map(|it| it.last_value());
        let query =
            format!("SELECT max({})::bigint FROM {}", self.quoted_column(), self.table.name);
        given_out.chain(spi::value(&query, &[])).max()
    }
}
