//! A table's columns, as a router can declare them.

use shardid_pg::error::{Error, NULL_ARGUMENT};
use shardid_pg::spi::{quote_identifier, quote_literal};

use crate::cluster::rpc::Connection;

#[derive(Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub type_name: String,
    collation: Option<String>,
    is_generated: bool,
    pub default: Option<String>,
}

impl Column {
    /// `table` is qualified and quoted.
    pub fn all(server: &Connection, table: &str) -> Vec<Self> {
        type Row = (String, String, Option<String>, bool, Option<String>);
        let schema = table.split_inclusive('.').next().unwrap_or_default();
        let read = |(name, type_name, collation, is_generated, default): Row| {
            let default = default.map(|expression| {
                let is_the_shards = ["next_id", "nextval", "shard_default", schema];
                if is_the_shards.iter().any(|word| expression.contains(word)) {
                    format!("shardid.shard_default({})::{type_name}", quote_literal(&name))
                } else {
                    expression
                }
            });
            Self { name, type_name, collation, is_generated, default }
        };
        server.rows(include_str!("columns.sql"), &[table.into()]).into_iter().map(read).collect()
    }

    pub fn full_type(&self) -> String {
        let collation = self.collation.as_ref().map(|name| format!(" COLLATE {name}"));
        format!("{}{}", self.type_name, collation.unwrap_or_default())
    }

    /// `postgres_fdw` leaves a generated column to the shard, whatever its expression is here.
    pub fn definition_without_default(&self) -> String {
        let generated = if self.is_generated { " GENERATED ALWAYS AS (NULL) STORED" } else { "" };
        format!("{} {}{generated}", quote_identifier(&self.name), self.full_type())
    }

    pub fn definition(&self) -> String {
        let default = self.default.as_ref().map(|expression| format!(" DEFAULT ({expression})"));
        self.definition_without_default() + &default.unwrap_or_default()
    }
}

/// Stands in for a default that only the shard can work out. Without it, the shard would get a null.
pub fn refuse_shard_default(column: &str) -> ! {
    Error::new(
        NULL_ARGUMENT,
        format!("an insert through a router must give column \"{column}\" a value"),
    )
    .detail("Its default belongs to a shard.")
    .hint("For an ID, use next_id_for(key).")
    .raise()
}

pub struct Pairing<'a> {
    /// Each wanted column, and the present one that becomes it.
    pub kept: Vec<(&'a Column, Option<&'a Column>)>,
    pub dropped: Vec<&'a Column>,
}

/// A new name in the place of a lost one is taken for a rename, which keeps the columns' order.
/// A router holds no data, so a wrong guess does no harm.
pub fn pair<'a>(present: &'a [Column], wanted: &'a [Column]) -> Pairing<'a> {
    let named = |columns: &'a [Column], name: &str| columns.iter().find(|it| it.name == name);
    let kept: Vec<_> = (wanted.iter().enumerate())
        .map(|(place, new)| {
            let renamed = present.get(place).filter(|old| named(wanted, &old.name).is_none());
            let old = named(present, &new.name).or(renamed);
            (new, old.filter(|old| old.is_generated == new.is_generated))
        })
        .collect();
    let dropped = present.iter().filter(|old| kept.iter().all(|it| it.1 != Some(old))).collect();
    Pairing { kept, dropped }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name that ends with `*` is of a generated column.
    fn columns(names: &str) -> Vec<Column> {
        let column = |name: &str| Column {
            name: name.trim_end_matches('*').into(),
            type_name: "text".into(),
            collation: None,
            is_generated: name.ends_with('*'),
            default: None,
        };
        names.split(' ').map(column).collect()
    }

    fn changes(present: &str, wanted: &str) -> String {
        let (present, wanted) = (columns(present), columns(wanted));
        let Pairing { kept, dropped } = pair(&present, &wanted);
        let kept = kept.iter().map(|(new, old)| match old {
            Some(old) => format!("{}>{}", old.name, new.name),
            None => format!("+{}", new.name),
        });
        kept.chain(dropped.iter().map(|it| format!("-{}", it.name))).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_new_name_in_a_lost_place_is_a_rename() {
        assert_eq!(changes("a b c", "a x c"), "a>a b>x c>c");
    }

    #[test]
    fn columns_that_only_shift_keep_their_names() {
        assert_eq!(changes("a b c", "a c d"), "a>a c>c +d -b");
    }

    #[test]
    fn a_column_that_stops_being_generated_is_made_anew() {
        assert_eq!(changes("a b*", "a b"), "a>a +b -b");
    }
}
