//! All unsafe code, behind safe functions.
//!
//! Every block here relies on two facts, and states only what it needs beyond them: the
//! caller is a backend's one thread inside a transaction, and a `pg_sys` function turns a
//! PostgreSQL error into an unwind.

pub mod clock;
pub mod context;
pub mod failure;
pub mod guc;
pub mod invalidation;
mod page;
pub mod parser;
pub mod privilege;
pub mod record;
pub mod relation;
pub mod scan;
pub mod sequence;
pub mod session;
pub mod text;
mod text_datum;
pub mod transaction;
mod versions;

/// A `static` of one backend. It spares the minting path the lookup that a thread-local costs in a shared library.
pub struct BackendLocal<T>(T);

// SAFETY: a backend has one thread, and this extension starts no other.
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

pub fn register_callbacks() {
    invalidation::register();
    transaction::register();
}
