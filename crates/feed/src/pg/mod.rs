//! This extension's own unsafe code, behind safe functions. What shardid needs too is in `shardid_pg`.
//!
//! Every block here relies on two facts, and states only what it needs beyond them: the
//! caller is a backend's one thread, and a `pg_sys` function turns a PostgreSQL error into an
//! unwind, after which the abort of the transaction or subtransaction cleans up.

pub mod argument;
mod entry;
pub mod index;
pub mod jsonb;
pub mod lock;
pub mod process;
pub mod transaction;

pub(crate) use entry::{export_procedure, export_worker};
