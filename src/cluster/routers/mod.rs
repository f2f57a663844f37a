//! Routers: hash-partitioned tables with a foreign partition for each shard. Their hash
//! function makes the remainder the shard's number, so PostgreSQL's own pruning does the routing.

pub mod columns;
pub mod creation;
pub mod guard;
pub mod latest;

use pgrx::PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE;
use shardid_core::id::Shard;

use super::{foreign, names};
use crate::catalog;
use crate::error::{Error, UNKNOWN_OBJECT, WRONG_STATE};
use crate::pg::scan;
use crate::spi::{self, quote_identifier, quote_literal};

pub const SCHEMA: &str = "sharded";
/// Holds the partitions, and a router until it has them all.
pub const PARTS_SCHEMA: &str = "sharded_parts";

/// What the hash function must return for PostgreSQL to take the remainder of `value` itself.
pub fn partition_hash(value: i64) -> i64 {
    /// What `hash_combine64` adds to the hash of the first column.
    const ADDED: i64 = 0x49a0_f4dd_15e5_a8e3;
    value.wrapping_sub(ADDED)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The column holds minted IDs.
    Id,
    /// The column holds keys, which `shard_for` places.
    Key,
}

impl Kind {
    pub fn parse(text: &str) -> Self {
        let kind =
            [Self::Id, Self::Key].into_iter().find(|it| it.name() == text.trim().to_lowercase());
        kind.unwrap_or_else(|| {
            Error::new(
                ERRCODE_INVALID_PARAMETER_VALUE,
                format!("\"{text}\" is not a kind of router"),
            )
            .hint("Use 'id' for a column of minted IDs, or 'key' for one that shard_for places.")
            .raise()
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Id => "id",
            Self::Key => "key",
        }
    }

    fn operator_class(self, column_type: &str) -> Option<String> {
        let fits = column_type == "bigint"
            || (self == Self::Key && ["integer", "smallint"].contains(&column_type));
        fits.then(|| format!("shardid.{column_type}_{}_ops", self.name()))
    }
}

pub struct Router {
    pub name: String,
    pub table: String,
    pub column: String,
    pub kind: Kind,
    pub is_ready: bool,
}

impl Router {
    /// By name, which is the order in which they are locked.
    pub fn all() -> Vec<Self> {
        let read = |row: &scan::Row| {
            Some(Self {
                name: row.text("name")?,
                table: row.text("table_name")?,
                column: row.text("column_name")?,
                kind: Kind::parse(&row.get::<String>("kind")?),
                is_ready: row.get("ready")?,
            })
        };
        let mut all: Vec<Self> =
            scan::all(catalog::table(c"routers"), read).into_iter().flatten().collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Those that are ready, and that nobody has dropped by hand.
    pub fn in_service() -> Vec<Self> {
        Self::all().into_iter().filter(|it| it.is_ready && it.exists()).collect()
    }

    pub fn named(typed: &str) -> Self {
        names::find(typed, Self::all(), |it| &it.name).unwrap_or_else(|| {
            Error::new(UNKNOWN_OBJECT, format!("router \"{typed}\" does not exist"))
                .hint("List them: TABLE shardid.routers;")
                .raise()
        })
    }

    pub fn parent(&self) -> String {
        let schema = if self.is_ready { SCHEMA } else { PARTS_SCHEMA };
        format!("{schema}.{}", quote_identifier(&self.name))
    }

    pub fn exists(&self) -> bool {
        spi::holds("SELECT to_regclass($1) IS NOT NULL", &[self.parent().into()])
    }

    fn partition_name(&self, shard: Shard) -> String {
        format!("{}_{:04}", self.name, shard.number())
    }

    fn partition(&self, shard: Shard) -> String {
        format!("{PARTS_SCHEMA}.{}", quote_identifier(self.partition_name(shard)))
    }

    fn table_in(&self, shard: Shard) -> String {
        format!("{}.{}", shard.schema_name(), quote_identifier(&self.table))
    }

    pub fn create_command(&self) -> String {
        let arguments =
            [&self.table, &self.column, self.kind.name(), &self.name].map(quote_literal);
        format!("CALL shardid.create_router({});", arguments.join(", "))
    }

    pub fn drop_command(&self) -> String {
        format!("CALL shardid.drop_router({});", quote_literal(&self.name))
    }

    fn attach(&self, shard: Shard, server: &str, owner: &str) {
        let partition = self.partition(shard);
        // Only those who may use the schema can read a partition, as `latest` must.
        spi::run(
            &format!(
                "CREATE FOREIGN TABLE {partition} PARTITION OF {}
                 FOR VALUES WITH (MODULUS {}, REMAINDER {shard})
                 SERVER {} OPTIONS (schema_name '{}', table_name {});
                 GRANT SELECT ON {partition} TO PUBLIC; ALTER FOREIGN TABLE {partition} OWNER TO {owner}",
                self.parent(),
                shard_count(),
                quote_identifier(foreign::server_name(server)),
                shard.schema_name(),
                quote_literal(&self.table),
            ),
            &[],
        );
    }

    fn owner(&self) -> String {
        let sql = "SELECT relowner::regrole::text FROM pg_class WHERE oid = $1::regclass";
        spi::text(sql, &[self.parent().into()]).unwrap_or_default()
    }

    /// Waits for the transactions that use it, and holds back others until this one ends.
    pub fn lock(&self) {
        spi::run(&format!("LOCK TABLE ONLY {}", self.parent()), &[]);
    }

    /// A foreign table cannot change its server, so the partition is replaced.
    pub fn redirect(&self, shard: Shard, server: &str) {
        spi::run(&format!("DROP FOREIGN TABLE IF EXISTS {}", self.partition(shard)), &[]);
        self.attach(shard, server, &self.owner());
    }

    /// What the role may do with the rows is still up to each shard.
    pub fn grant_to(&self, role: &str) {
        let (parent, role) = (self.parent(), quote_identifier(role));
        spi::run(
            &format!(
                "GRANT USAGE ON SCHEMA {SCHEMA}, {PARTS_SCHEMA} TO {role};
                 GRANT SELECT, INSERT, UPDATE, DELETE ON {parent} TO {role}"
            ),
            &[],
        );
    }

    fn forget(&self) {
        spi::run(&format!("DROP TABLE IF EXISTS {}", self.parent()), &[]);
        spi::run("DELETE FROM shardid.routers WHERE name = $1", &[self.name.as_str().into()]);
    }
}

fn shard_count() -> i64 {
    catalog::Config::read().shard_count.unwrap_or_else(|| {
        Error::new(WRONG_STATE, "a router needs the shard count, which is not fixed yet")
            .hint("Choose it once, as in: CALL shardid.create_shards(2000);")
            .raise()
    })
}

pub fn require_none_unfinished(action: &str) {
    if let Some(router) = Router::all().iter().find(|it| !it.is_ready) {
        Error::new(
            WRONG_STATE,
            format!("cannot {action}: router \"{}\" is unfinished", router.name),
        )
        .hint(format!("Run {} or {}", router.create_command(), router.drop_command()))
        .raise();
    }
}
