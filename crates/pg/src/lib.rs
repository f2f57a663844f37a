//! Safe functions over PostgreSQL's internals, for both extensions.
//!
//! Each shared library gets its own copy of a crate's statics, so this one has no state and
//! registers no callback.
//!
//! Every unsafe block relies on two facts, and states only what it needs beyond them: the caller
//! is a backend's one thread inside a transaction, and a `pg_sys` function turns a PostgreSQL
//! error into an unwind, after which the abort of the transaction or subtransaction cleans up.

#![allow(unsafe_code)]

pub mod context;
pub mod datum;
pub mod error;
pub mod extension;
pub mod list;
pub mod plan;
pub mod row;
pub mod session;
pub mod settings;
pub mod spi;
pub mod subtransaction;
pub mod text;
mod text_datum;
pub mod value;
pub mod wait;

/// A `static` of one backend. It spares the minting path the lookup that a thread-local costs in
/// a shared library, and is never dropped: at exit, the server's memory has gone first.
pub struct BackendLocal<T>(T);

// SAFETY: a backend has one thread, and neither extension starts another.
unsafe impl<T> Sync for BackendLocal<T> {}

impl<T> BackendLocal<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }
}

impl<T> std::ops::Deref for BackendLocal<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}
