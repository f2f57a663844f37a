//! SQL for one shard, wherever it lives.

use std::ffi::CStr;
use std::marker::PhantomData;

use shardid_core::id::Shard;
use shardid_pg::row::FromRow;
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
    shortcut: Option<Shortcut>,
    rows: PhantomData<R>,
}

/// A faster way to a statement's rows in a local schema.
type Shortcut = fn(&str, &[Value]) -> Option<Vec<Vec<Value>>>;

/// A shard, and the parameters for it.
pub type Call = (Shard, Vec<Value>);

impl<R: FromRow> Statement<R> {
    pub const fn new(sql: fn(&str) -> String) -> Self {
        Self { sql, shortcut: None, rows: PhantomData }
    }

    pub const fn or(self, shortcut: Shortcut) -> Self {
        Self { shortcut: Some(shortcut), ..self }
    }

    pub fn sql(&self, shard: Shard) -> String {
        (self.sql)(&shard.schema_name())
    }

    pub fn run_here(&self, (shard, parameters): &Call) -> Vec<R> {
        match self.shortcut.and_then(|shortcut| shortcut(&shard.schema_name(), parameters)) {
            Some(rows) => rows.into_iter().map(R::read).collect(),
            None => local::rows(&self.sql(*shard), parameters),
        }
    }
}
