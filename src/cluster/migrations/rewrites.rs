//! Scripts that rewrite or replace a table, or take something from it.
//!
//! A new table or file looks empty to an older snapshot, and `postgres_fdw` takes its snapshot before
//! it waits for the table. So a router's statement would miss rows, unless the routers are held.
//! Only running a script shows what it does, and holding them for every script would cost too much.
//! So the first shard to see such a change rolls back, and its error says what the routers must expect.

use std::collections::HashSet;

use pgrx::PgSqlErrorCode;
use shardid_core::id::Shard;
use shardid_core::key;
use shardid_pg::error::Error;
use shardid_pg::plan::PlanCache;
use shardid_pg::subtransaction::attempt;
use shardid_pg::{BackendLocal, spi};

use super::script;
use crate::catalog::{Migration, Router};
use crate::cluster::lock_retry;
use crate::cluster::routers::following::{self, Forecast};
use crate::cluster::routers::partitions;

/// How a shard says that the routers must be held. PostgreSQL itself never raises this one.
const MUST_REWRITE: PgSqlErrorCode = PgSqlErrorCode::ERRCODE_S_R_E_MODIFYING_SQL_DATA_NOT_PERMITTED;

/// The coordinator's side. `apply` is told whether it may rewrite. `None` means: commit, and call again.
pub fn apply_safely<T>(migration: &Migration, apply: impl FnOnce(bool) -> T) -> Option<T> {
    let routers = Router::in_service();
    if routers.is_empty() {
        return Some(apply(true));
    }
    if migration.rewrites {
        lock_retry::here("the routers", || partitions::hold(&routers));
        let outcome = attempt(|| apply(true));
        // The forecast was of one part only.
        let is_changed = following::follow_batch(script::parts(&migration.script).len() == 1);
        return match outcome {
            Ok(applied) => Some(applied),
            // Other shards have committed, so the routers must. The next try raises the error.
            Err(_) if is_changed => None,
            Err(error) => error.raise(),
        };
    }
    let forecast = match attempt(|| apply(false)) {
        Ok(applied) => return Some(applied),
        Err(error) if error.is(MUST_REWRITE) => Tokens::read(&error),
        Err(error) => error.raise(),
    };
    if !following::prepare(&forecast) {
        pgrx::notice!(
            "migration \"{}\" rewrites or removes something, so the routers wait for each batch",
            migration.name
        );
        spi::run(
            "UPDATE shardid.migrations SET rewrites = true WHERE version = $1",
            &[migration.version.into()],
        );
    }
    None
}

/// A shard's side: raises if `work` did more to its tables than add to them.
pub fn forbidden(shard: Shard, work: impl FnOnce()) {
    let before = Attribute::all(shard);
    work();
    let after = Attribute::all(shard);
    if !HashSet::<&Attribute>::from_iter(&after).is_superset(&HashSet::from_iter(&before)) {
        Error::new(
            MUST_REWRITE,
            "the script rewrites or removes something while the routers are open",
        )
        .detail(Tokens::write(&before, &after))
        .raise();
    }
}

/// A column of a shard's table, with all that a router relies on.
#[derive(PartialEq, Eq, Hash)]
struct Attribute {
    table_oid: i64,
    table: String,
    number: i64,
    name: String,
    has_children: bool,
    /// Its type, and its table's file and parents.
    storage: String,
}

impl Attribute {
    fn all(shard: Shard) -> Vec<Self> {
        const ATTRIBUTES: &str = "
            SELECT c.oid::bigint, relname::text, attnum::bigint, attname::text, relkind = 'p' OR relhassubclass,
                   (atttypid, atttypmod, relfilenode,
                    ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno))::text
            FROM pg_depend JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid) JOIN pg_attribute ON attrelid = c.oid
            WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, $1::regnamespace)
              AND relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped";
        static PLANS: BackendLocal<PlanCache> = BackendLocal::new(PlanCache::new());
        let read = |(table_oid, table, number, name, has_children, storage)| Self {
            table_oid,
            table,
            number,
            name,
            has_children,
            storage,
        };
        PLANS.query(ATTRIBUTES, &[(&shard.schema_name()).into()]).into_iter().map(read).collect()
    }

    /// The columns of the table that has its table's name, or else of its table under a new name.
    fn successors<'a>(&self, after: &'a [Self]) -> Vec<&'a Self> {
        let named: Vec<&Self> = after.iter().filter(|it| it.table == self.table).collect();
        if named.is_empty() {
            return after.iter().filter(|it| it.table_oid == self.table_oid).collect();
        }
        named
    }

    fn lives_on_as(&self, other: &Self) -> bool {
        self.name == other.name || (self.table_oid, self.number) == (other.table_oid, other.number)
    }
}

/// A forecast as it travels in an error: a word for each fact. Names are hashed, so any may be in it.
struct Tokens(HashSet<String>);

impl Tokens {
    fn write(before: &[Attribute], after: &[Attribute]) -> String {
        let mut words = Vec::new();
        for old in before {
            let successors = old.successors(after);
            if !successors.is_empty() && !successors.iter().any(|it| old.lives_on_as(it)) {
                words.push(Self::dropped(&old.table, &old.name));
            }
            if successors.iter().any(|it| it.has_children) {
                words.push(Self::inherited(&old.table));
            }
        }
        words.dedup();
        words.join(" ")
    }

    fn read(error: &Error) -> Self {
        Self(error.summary().split(' ').map(Into::into).collect())
    }

    fn dropped(table: &str, column: &str) -> String {
        format!("dropped:{:x}", key::of(format!("{table}\0{column}").as_bytes()))
    }

    fn inherited(table: &str) -> String {
        format!("inherited:{:x}", key::of(table.as_bytes()))
    }
}

impl Forecast for Tokens {
    fn drops(&self, table: &str, column: &str) -> bool {
        self.0.contains(&Self::dropped(table, column))
    }

    fn gives_children(&self, table: &str) -> bool {
        self.0.contains(&Self::inherited(table))
    }
}
