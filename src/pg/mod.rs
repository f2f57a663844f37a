//! This extension's own unsafe code, behind safe functions. What the feed needs too is in `shardid_pg`.
//!
//! Every block here relies on two facts, and states only what it needs beyond them: the
//! caller is a backend's one thread inside a transaction, and a `pg_sys` function turns a
//! PostgreSQL error into an unwind.

pub mod attribute;
pub mod batches;
pub mod call_lock;
mod callbacks;
pub mod clock;
pub mod durability;
pub mod fdw;
pub mod function;
pub mod inserts;
pub mod invalidation;
pub mod lastval;
pub mod locks;
pub mod new_row;
pub mod optional_duration;
mod page;
pub mod parser;
pub mod partitions;
pub mod plans;
pub mod privilege;
pub mod record;
pub mod relation;
pub mod rewinding;
pub mod row_version;
pub mod savepoints;
pub mod scan;
pub mod script_end;
pub mod sequence;
pub mod site;
pub mod transaction;
pub mod uptime;
pub mod utility;
mod versions;

pub use callbacks::register_callbacks;
