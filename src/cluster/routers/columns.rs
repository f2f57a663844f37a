//! A table's columns, as a router can declare them.

use pgrx::PgSqlErrorCode::ERRCODE_WARNING;
use shardid_core::id::Shard;
use shardid_pg::error::{Error, NULL_ARGUMENT};
use shardid_pg::spi::{self, quote_identifier, quote_literal};

use super::omitted_ids;
use crate::catalog::Router;
use crate::cluster::rpc::Connection;

#[derive(Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub type_name: String,
    /// The shard's own type, if the router has text in its place.
    stands_in_for: Option<String>,
    collation: Option<String>,
    /// How to make the collation, if it is the twin of one of the shard's own.
    collation_options: Option<String>,
    pub default: Fill,
}

/// What a column gets when an insert leaves it out.
#[derive(Clone, PartialEq)]
pub enum Fill {
    Null,
    /// An expression that always has the same value.
    Constant(String),
    /// The coordinator works it out.
    Expression(String),
    /// An ID for the row's shard.
    Minted,
    /// The shard works it out, and no insert may give another value.
    Generated,
    /// An error. Only the shard could work it out, and `postgres_fdw` would send it a null.
    Refused,
}

impl Column {
    /// The columns that a router has.
    pub fn of_router(router: &Router) -> Vec<Self> {
        Self::all(&Connection::InProcess, &router.parent())
    }

    /// The columns that it should have, to be like its table in one shard.
    pub fn of_shard(server: &Connection, router: &Router, shard: Shard) -> Vec<Self> {
        let mut columns = Self::all(server, &router.table_in(shard));
        for column in &mut columns {
            // Until a row has its routed column, it has no shard.
            let is_routed = column.name == router.column;
            let is_refused = match column.default {
                Fill::Minted => is_routed || !omitted_ids::can_be_minted(),
                Fill::Generated => is_routed,
                _ => false,
            };
            if is_refused {
                column.default = Fill::Refused;
            }
        }
        columns
    }

    /// `table` is qualified and quoted.
    fn all(server: &Connection, table: &str) -> Vec<Self> {
        type Maybe = Option<String>;
        type Row = (String, String, Maybe, Maybe, Maybe, String, Maybe);
        let read = |row: Row| {
            let (name, type_name, stands_in_for, collation, collation_options, kind, sql) = row;
            let default = match (kind.as_str(), sql) {
                ("generated", _) => Fill::Generated,
                ("minted", _) => Fill::Minted,
                ("shard", _) => Fill::Refused,
                ("constant", Some(sql)) => Fill::Constant(sql),
                ("shard constant", Some(sql)) => Fill::Constant(
                    server.row(&format!("SELECT quote_nullable(({sql})::{type_name}::text)"), &[]),
                ),
                (_, sql) => sql.map_or(Fill::Null, Fill::Expression),
            };
            Self { name, type_name, stands_in_for, collation, collation_options, default }
        };
        server.rows(include_str!("columns.sql"), &[table.into()]).into_iter().map(read).collect()
    }

    pub fn renamed(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    pub fn is_generated(&self) -> bool {
        self.default == Fill::Generated
    }

    pub fn full_type(&self) -> String {
        let collation = self.collation.as_ref().map(|name| format!(" COLLATE {name}"));
        format!("{}{}", self.type_name, collation.unwrap_or_default())
    }

    /// It has no default, which each partition would get a copy of. `postgres_fdw` leaves a
    /// generated column to the shard, whatever its expression is here.
    pub fn definition(&self) -> String {
        let generated = if self.is_generated() { " GENERATED ALWAYS AS (NULL) STORED" } else { "" };
        format!("{} {}{generated}", quote_identifier(&self.name), self.full_type())
    }

    /// A constant can be spelled in several ways.
    pub fn has_default_of(&self, other: &Self) -> bool {
        match (&self.default, &other.default) {
            (Fill::Constant(one), Fill::Constant(another)) if one != another => {
                let text = |sql| format!("({sql})::{}::text COLLATE \"C\"", self.type_name);
                spi::holds(
                    &format!("SELECT {} IS NOT DISTINCT FROM {}", text(one), text(another)),
                    &[],
                )
            }
            (one, another) => one == another,
        }
    }

    pub fn default_expression(&self) -> Option<String> {
        match &self.default {
            Fill::Null | Fill::Generated => None,
            Fill::Constant(sql) | Fill::Expression(sql) => Some(sql.clone()),
            Fill::Minted => Some(omitted_ids::DEFAULT.into()),
            Fill::Refused => Some(format!(
                "shardid.shard_default({})::{}",
                quote_literal(&self.name),
                self.type_name
            )),
        }
    }

    /// Makes the twin of the shard's collation, if the column needs one.
    pub fn provide_collation(&self) {
        if let Some((name, options)) = self.collation.as_ref().zip(self.collation_options.as_ref())
            && spi::holds("SELECT to_regcollation($1) IS NULL", &[name.as_str().into()])
        {
            spi::run(&format!("CREATE COLLATION {name} ({options})"), &[]);
        }
    }

    pub fn is_deterministic(&self) -> bool {
        const FIND: &str =
            "SELECT collisdeterministic FROM pg_collation WHERE oid = $1::regcollation";
        self.collation.as_ref().is_none_or(|name| spi::holds(FIND, &[name.as_str().into()]))
    }

    /// Warns if the router's type does not behave as the shard's does.
    pub fn warn_of_type(&self, router: &Router) {
        if let Some(own) = &self.stands_in_for {
            self.warning(router, "sorts and compares as text")
                .detail(format!("Its type, {own}, is defined in each shard."))
                .hint("For the type's own ordering, define it outside the shards, on every server.")
                .warn();
        }
    }

    /// Warns if the router cannot have the shard's default. Nobody expects one of the routed column.
    pub fn warn_of_default(&self, router: &Router) {
        if self.default == Fill::Refused && self.name != router.column {
            self.warning(router, "has no default")
                .detail("Only a shard can work it out, so an insert through the router must give a value.")
                .hint("A router can fill a column that has DEFAULT next_id() or is GENERATED ALWAYS.")
                .warn();
        }
    }

    fn warning(&self, router: &Router, fact: &str) -> Error {
        let message = format!("column \"{}\" of router \"{}\" {fact}", self.name, router.name);
        Error::new(ERRCODE_WARNING, message)
    }
}

pub fn refuse_shard_default(column: &str) -> ! {
    Error::new(
        NULL_ARGUMENT,
        format!("an insert through a router must give column \"{column}\" a value"),
    )
    .detail("Only a shard can work out its default.")
    .hint("Give a value, or insert into the shard's own table. For an ID, use next_id_anywhere(), next_id_beside(id) or next_id_for(key).")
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
            (new, old.filter(|old| old.is_generated() == new.is_generated()))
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
            stands_in_for: None,
            collation: None,
            collation_options: None,
            default: if name.ends_with('*') { Fill::Generated } else { Fill::Null },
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
