//! Running SQL. Values go in as parameters; a name must pass through `quote_identifier`.
//! Every function that gets here pins its `search_path` in its SQL declaration.

use std::ffi::CString;

use pgrx::datum::DatumWithOid;
use pgrx::spi::{Spi, SpiHeapTupleData, SpiResult};
use pgrx::{FromDatum, IntoDatum};

use crate::context;
use crate::text::{self, Text};

pub use pgrx::spi::{quote_identifier, quote_literal};

/// One row of a result.
pub struct Row<'a>(SpiHeapTupleData<'a>);

impl Row<'_> {
    pub fn nullable<T: FromDatum + IntoDatum>(&self, column: &str) -> Option<T> {
        checked(self.0.get_by_name(column))
    }

    pub fn get<T: FromDatum + IntoDatum>(&self, column: &str) -> T {
        self.nullable(column).unwrap_or_else(|| panic!("column {column} is null"))
    }

    /// For a user's names and other text that need not be ASCII: `get` would panic unless the database is UTF-8.
    pub fn text(&self, column: &str) -> String {
        self.get::<Text>(column).0
    }

    pub fn nullable_text(&self, column: &str) -> Option<String> {
        self.nullable(column).map(|Text(text)| text)
    }
}

/// Runs statements that write. From then on, each query of the transaction takes a snapshot of its own.
pub fn run(sql: &str, parameters: &[DatumWithOid]) {
    let (sql, parameters) = encoded(sql, parameters);
    Spi::connect_mut(|client| {
        checked(client.update(&sql, None, &parameters));
    });
}

/// Makes each later query take a snapshot of its own, and lets it lock rows. It takes an XID.
pub fn use_fresh_snapshots() {
    if !context::is_read_only() {
        run("SELECT", &[]);
    }
}

/// Runs a query that only reads, so works on a standby.
pub fn select<T>(
    sql: &str,
    parameters: &[DatumWithOid],
    mut read: impl FnMut(&Row) -> T,
) -> Vec<T> {
    let (sql, parameters) = encoded(sql, parameters);
    context::seeing_own_writes(|| {
        Spi::connect(|client| {
            checked(client.select(&sql, None, &parameters)).map(|row| read(&Row(row))).collect()
        })
    })
}

/// The first column of a query's first row; `None` if it is null or there is no row.
pub fn value<T: FromDatum + IntoDatum>(sql: &str, parameters: &[DatumWithOid]) -> Option<T> {
    select(sql, parameters, |row| checked(row.0.get(1))).into_iter().next().flatten()
}

/// Like `value`, for text that need not be ASCII.
pub fn text(sql: &str, parameters: &[DatumWithOid]) -> Option<String> {
    value::<Text>(sql, parameters).map(String::from)
}

/// Whether a query of one boolean says true.
pub fn holds(sql: &str, parameters: &[DatumWithOid]) -> bool {
    value(sql, parameters) == Some(true)
}

/// An array of these values, written as SQL.
pub fn array_literal<T: ToString>(values: impl IntoIterator<Item = T>, of_type: &str) -> String {
    let literals: Vec<String> =
        values.into_iter().map(|value| quote_literal(value.to_string())).collect();
    format!("ARRAY[{}]::{of_type}[]", literals.join(", "))
}

/// A comment to end a line of SQL with. No name in `text` can break out of it.
pub fn comment(text: &str) -> String {
    format!("-- {}", text.replace(['\n', '\r'], " "))
}

fn encoded<'a>(sql: &str, parameters: &[DatumWithOid<'a>]) -> (CString, Vec<DatumWithOid<'a>>) {
    (text::encode_c(sql), parameters.iter().map(text::encode_parameter).collect())
}

/// SQL errors do not come this way: they unwind with their own SQLSTATE.
fn checked<T>(result: SpiResult<T>) -> T {
    result.expect("our own query is well formed")
}
