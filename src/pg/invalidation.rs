//! When cached knowledge of the catalog goes stale.
//!
//! A cache remembers the generation in which it was filled. Any change to a watched
//! relation, a schema or a sequence's definition starts a new one. That is coarse, but
//! such changes are rare and refilling one entry takes microseconds.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::ffi::c_int;

use once_cell::unsync::Lazy;
use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum, Oid, SysCacheIdentifier};
use shardid_pg::BackendLocal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Generation(u64);

impl Generation {
    /// Older than any that a backend sees.
    pub const NEVER: Self = Self(0);
}

static GENERATION: BackendLocal<Cell<u64>> = BackendLocal::new(Cell::new(1));
/// Never borrowed across a call into PostgreSQL, which could run the callbacks.
static WATCHED: BackendLocal<Lazy<RefCell<HashSet<Oid>>>> =
    BackendLocal::new(Lazy::new(RefCell::default));

#[inline]
pub fn generation() -> Generation {
    Generation(GENERATION.get())
}

pub fn watch(relation: Oid) {
    WATCHED.borrow_mut().insert(relation);
}

/// From now on, a change to any function starts a new generation too.
pub fn watch_functions() {
    static IS_WATCHING: BackendLocal<Cell<bool>> = BackendLocal::new(Cell::new(false));
    if !IS_WATCHING.replace(true) {
        watch_catalog(SysCacheIdentifier::PROCOID as c_int);
    }
}

fn watch_catalog(cache: c_int) {
    // SAFETY: the callback is guarded, and a library is never unloaded.
    unsafe { pg_sys::CacheRegisterSyscacheCallback(cache, Some(catalog_changed), Datum::null()) }
}

/// Catches up with what other backends have committed.
pub fn accept() {
    // SAFETY: no precondition.
    unsafe { pg_sys::AcceptInvalidationMessages() }
}

/// Starts a new generation wherever `relation` is watched: here after this command, elsewhere at commit.
pub fn announce(relation: Oid) {
    // SAFETY: an unknown relation is an error.
    unsafe { pg_sys::CacheInvalidateRelcacheByRelid(relation) }
}

/// The same for every relation, and at once in this backend.
pub fn announce_all() {
    // SAFETY: no precondition.
    unsafe {
        pg_sys::CacheInvalidateRelcacheAll();
        pg_sys::CommandCounterIncrement();
    }
}

pub(super) fn register() {
    // SAFETY: the callback is guarded, and a library is never unloaded.
    unsafe { pg_sys::CacheRegisterRelcacheCallback(Some(relation_changed), Datum::null()) };
    watch_catalog(SysCacheIdentifier::NAMESPACEOID as c_int);
    watch_catalog(SysCacheIdentifier::SEQRELID as c_int);
}

#[pg_guard]
extern "C-unwind" fn relation_changed(_argument: Datum, relation: Oid) {
    if relation == Oid::INVALID || WATCHED.borrow().contains(&relation) {
        GENERATION.set(GENERATION.get() + 1);
    }
}

#[pg_guard]
extern "C-unwind" fn catalog_changed(_argument: Datum, _cache: c_int, _hash: u32) {
    GENERATION.set(GENERATION.get() + 1);
}
