//! Adopted columns: do clients still take their keys from the old sequence?

use shardid_pg::spi;

use super::{Finding, Severity};
use crate::adopt::old_sequence::{Mark, OldSequence};
use crate::pg::row_version;

pub fn check() -> Vec<Finding> {
    spi::select(include_str!("old_sequences.sql"), &[], still_in_use)
        .into_iter()
        .flatten()
        .collect()
}

fn still_in_use(row: &spi::Row) -> Option<Finding> {
    let old = OldSequence { oid: row.get("sequence"), name: row.text("name"), is_identity: false };
    let (subject, last) = (row.text("subject"), old.last_value()?);
    let is_in_use = match old.mark(&subject) {
        Some(Mark(then)) if then == Some(last) => false,
        Some(Mark(then)) => {
            old.other_users(row.get("attrelid")).is_none()
                || row.get("can_search") && has_key_between(row, then.unwrap_or(0), last)
        }
        // Release 0.1.0 left no mark, and nor does a default that was set by hand.
        None => row.get("can_search") && has_row_newer_than_default(row, last),
    };
    is_in_use.then(|| {
        Finding::new(
            Severity::Warning,
            &subject,
            format!("a client still takes keys from the old sequence {}, and those are not IDs", old.name),
            format!(
                "{}\n{}",
                spi::comment("Make clients leave the key to its default. Then drop the sequence, or watch it anew:"),
                old.marking(&subject)
            ),
        )
    })
}

fn has_key_between(row: &spi::Row, above: i64, last: i64) -> bool {
    let (table, column) = (row.text("table"), row.text("column"));
    let query = format!("SELECT true FROM {table} WHERE {column} > $1 AND {column} <= $2 LIMIT 1");
    spi::holds(&query, &[above.into(), last.into()])
}

/// Whether one of the sequence's latest keys was inserted after the default was set.
fn has_row_newer_than_default(row: &spi::Row, last: i64) -> bool {
    let (table, column) = (row.text("table"), row.text("column"));
    let query = format!(
        "SELECT home, place FROM (SELECT tableoid, ctid, age(xmin) FROM {table} WHERE {column} <= $1
                                  ORDER BY {table}.{column} DESC LIMIT 100) AS latest (home, place, age)
         WHERE age < $2"
    );
    let parameters = [last.into(), row.get::<i32>("default_age").into()];
    spi::select(&query, &parameters, |row| {
        row_version::is_unfrozen_insert(row.get("home"), row.get("place"))
    })
    .contains(&true)
}
