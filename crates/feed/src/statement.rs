//! SQL for one shard, wherever it lives.

use std::ffi::CStr;
use std::marker::PhantomData;

use shardid_core::id::Shard;
use shardid_pg::error::OrRaise;
use shardid_pg::row::FromRow;
use shardid_pg::subtransaction::attempt_and_roll_back;
use shardid_pg::value::Value;

use crate::local;

/// Every statement has an index made for it. A kept plan must use it even if the table was
/// empty when it was planned, and workers rely on its order to lock inboxes without deadlock.
pub const PLANNER: &[(&CStr, &CStr)] =
    &[(c"enable_seqscan", c"off"), (c"enable_bitmapscan", c"off"), (c"jit", c"off")];

/// A statement whose rows are `R`s. Those of a command do not matter.
pub struct Statement<R = ()> {
    /// Writes it for a shard's schema.
    sql: fn(&str) -> String,
    kind: Kind,
    shortcut: Option<Shortcut>,
    rows: PhantomData<R>,
}

enum Kind {
    Read,
    Write,
    Delivery,
}

/// A faster way to a statement's rows in a local schema.
type Shortcut = fn(&str, &[Value]) -> Option<Vec<Vec<Value>>>;

/// A shard, and the parameters for it.
pub type Call = (Shard, Vec<Value>);

impl<R: FromRow> Statement<R> {
    /// It gives up its locks as it ends, since those of all shards would not fit the lock table.
    pub const fn reading(sql: fn(&str) -> String) -> Self {
        Self { sql, kind: Kind::Read, shortcut: None, rows: PhantomData }
    }

    pub const fn writing(sql: fn(&str) -> String) -> Self {
        Self { kind: Kind::Write, ..Self::reading(sql) }
    }

    /// The write that a worker makes on every shard, over and over.
    pub const fn delivering(sql: fn(&str) -> String) -> Self {
        Self { kind: Kind::Delivery, ..Self::reading(sql) }
    }

    pub const fn or(self, shortcut: Shortcut) -> Self {
        Self { shortcut: Some(shortcut), ..self }
    }

    pub fn is_delivery(&self) -> bool {
        matches!(self.kind, Kind::Delivery)
    }

    pub fn sql(&self, shard: Shard) -> String {
        (self.sql)(&shard.schema_name())
    }

    pub fn run_here(&self, (shard, parameters): &Call) -> Vec<R> {
        let found = self.shortcut.and_then(|shortcut| shortcut(&shard.schema_name(), parameters));
        if let Some(rows) = found {
            return rows.into_iter().map(R::read).collect();
        }
        let sql = self.sql(*shard);
        match self.kind {
            Kind::Read => attempt_and_roll_back(|| local::rows(&sql, parameters)).or_raise(),
            Kind::Write => local::rows(&sql, parameters),
            Kind::Delivery => local::delivery_rows(&sql, parameters),
        }
    }
}
