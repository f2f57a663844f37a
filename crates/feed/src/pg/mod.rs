//! All unsafe code, behind safe functions.
//!
//! Every block here relies on two facts, and states only what it needs beyond them: the
//! caller is a backend's one thread, and a `pg_sys` function turns a PostgreSQL error into an
//! unwind, after which the abort of the transaction or subtransaction cleans up.

pub mod datum;
mod entry;
pub mod index;
pub mod process;
pub mod settings;
pub mod spi;
pub mod transaction;
