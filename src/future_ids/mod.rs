//! Searching users' tables for IDs whose time has not come, and that no rewind has recorded.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use pgrx::pg_sys::Oid;
use shardid_core::id::{SEQUENCE_BITS, Shard};
use shardid_pg::error::{Error, RETRY};
use shardid_pg::subtransaction::attempt_and_roll_back;
use shardid_pg::{context, session, spi};

use crate::catalog::citus;
use crate::catalog::spent::SpentRange;

pub struct Column {
    /// Qualified and quoted.
    pub table: String,
    /// Quoted.
    pub name: String,
    oid: Oid,
    owner: Oid,
    /// Both the caller and the owner may read all of its rows.
    pub is_readable: bool,
    /// It leads an index, or its table is small.
    pub is_quick: bool,
}

impl Column {
    /// Those that take IDs of `shard`, or of any.
    pub fn all(shard: Option<Shard>) -> Vec<Self> {
        let shells: HashSet<Oid> = citus::tables().into_iter().collect();
        spi::select(include_str!("columns.sql"), &[shard.map(Shard::schema_name).into()], |row| {
            Self {
                table: row.text("table"),
                name: row.text("column"),
                oid: row.get("oid"),
                owner: row.get("owner"),
                is_readable: row.get("is_readable"),
                is_quick: row.get::<bool>("is_indexed")
                    || row.get("is_small") && !shells.contains(&row.get("oid")),
            }
        })
    }

    pub fn describe(&self) -> String {
        format!("{}.{}", self.table, self.name)
    }

    /// The lowest value among `ids` that is not `spent`, and is of `shard` if one is given.
    /// The table's lock is given up at once, since there may be thousands to search.
    pub fn lowest(
        &self,
        ids: &RangeInclusive<i64>,
        shard: Option<Shard>,
        spent: &[SpentRange],
    ) -> Result<Option<i64>, Error> {
        let Self { table, name, .. } = self;
        let shard_of_row = format!("((t.{name}::bigint >> {SEQUENCE_BITS}) % {})", Shard::LIMIT);
        let query = format!(
            "SELECT t.{name}::bigint FROM ONLY {table} AS t
             WHERE t.{name} BETWEEN $1 AND $2 AND {shard_of_row} = coalesce($3, {shard_of_row})
               AND NOT EXISTS (SELECT FROM ROWS FROM (unnest($4), unnest($5), unnest($6)) AS s (shard, first_id, last_id)
                               WHERE s.shard = {shard_of_row} AND t.{name} BETWEEN s.first_id AND s.last_id)
             ORDER BY t.{name} LIMIT 1"
        );
        let each = |field: fn(&SpentRange) -> i64| spent.iter().map(field).collect::<Vec<_>>();
        let parameters = [
            (*ids.start()).into(),
            (*ids.end()).into(),
            shard.map(Shard::number).into(),
            each(|range| range.shard.number().into()).into(),
            each(|range| range.first_id).into(),
            each(|range| range.last_id).into(),
        ];
        // Planning can run the functions of the table's indexes, so a caller who outranks the owner steps down.
        let caller = session::user();
        let searcher = if session::has_rights_of(caller, self.owner) { self.owner } else { caller };
        attempt_and_roll_back(|| {
            if !spi::holds("SELECT to_regclass($1) = $2", &[table.as_str().into(), self.oid.into()])
            {
                Error::new(
                    RETRY,
                    format!("table {table} was renamed or dropped during the search"),
                )
                .raise();
            }
            context::confined_to(searcher, || spi::value(&query, &parameters))
        })
    }
}
