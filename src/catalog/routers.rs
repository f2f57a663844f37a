//! The routers, and the names of what each is made of.

use shardid_core::id::Shard;
use shardid_core::names;
use shardid_core::routing::RouterKind;
use shardid_pg::error::{Error, UNKNOWN_OBJECT, WRONG_STATE};
use shardid_pg::spi::{self, quote_identifier, quote_literal};

use super::tables::table;
use crate::pg::scan;

pub const SCHEMA: &str = "sharded";
/// Holds the partitions, and a router until it has them all.
pub const PARTS_SCHEMA: &str = "sharded_parts";

#[derive(Clone)]
pub struct Router {
    pub name: String,
    pub table: String,
    pub column: String,
    pub kind: RouterKind,
    pub is_ready: bool,
}

impl Router {
    /// By name, which is the order in which they are locked.
    pub fn all() -> Vec<Self> {
        let mut all = scan::all(table(c"routers"), |row| Self {
            name: row.text("name"),
            table: row.text("table_name"),
            column: row.text("column_name"),
            kind: row.parsed("kind", RouterKind::parse),
            is_ready: row.get("ready"),
        });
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

    pub fn require_none_unfinished(action: &str) {
        if let Some(router) = Self::all().iter().find(|it| !it.is_ready) {
            Error::new(
                WRONG_STATE,
                format!("cannot {action}: router \"{}\" is unfinished", router.name),
            )
            .hint(format!("Run {} or {}", router.create_command(), router.drop_command()))
            .raise();
        }
    }

    /// The partitioned table, qualified and quoted.
    pub fn parent(&self) -> String {
        let schema = if self.is_ready { SCHEMA } else { PARTS_SCHEMA };
        format!("{schema}.{}", quote_identifier(&self.name))
    }

    /// Records that its table has changed schemas.
    pub fn set_ready(&self, is_ready: bool) -> Self {
        let values = [self.name.as_str().into(), is_ready.into()];
        spi::run("UPDATE shardid.routers SET ready = $2 WHERE name = $1", &values);
        Self { is_ready, ..self.clone() }
    }

    pub fn exists(&self) -> bool {
        spi::holds("SELECT to_regclass($1) IS NOT NULL", &[self.parent().into()])
    }

    pub fn partition_name(&self, shard: Shard) -> String {
        format!("{}_{:04}", self.name, shard.number())
    }

    /// The shard that a partition of this name is for.
    pub fn shard_of_partition(name: &str) -> Option<Shard> {
        Shard::new(name.rsplit_once('_')?.1.parse().ok()?)
    }

    /// A shard's foreign table, qualified and quoted.
    pub fn partition(&self, shard: Shard) -> String {
        format!("{PARTS_SCHEMA}.{}", quote_identifier(self.partition_name(shard)))
    }

    /// A shard's own table, qualified and quoted.
    pub fn table_in(&self, shard: Shard) -> String {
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
}
