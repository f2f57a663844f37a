//! Finding and locking relations, without the caller's privileges or `search_path`.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Oid};
use pgrx::{IntoDatum, PgRelation};

use super::transaction;

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Lock {
    AccessShare = pg_sys::AccessShareLock,
    RowShare = pg_sys::RowShareLock,
    RowExclusive = pg_sys::RowExclusiveLock,
    /// Keeps out writers and itself.
    ShareRowExclusive = pg_sys::ShareRowExclusiveLock,
    /// Keeps out all but plain readers.
    Exclusive = pg_sys::ExclusiveLock,
    AccessExclusive = pg_sys::AccessExclusiveLock,
}

pub fn find(schema: &CStr, name: &CStr) -> Option<Oid> {
    find_in(find_schema(schema)?, name)
}

pub fn find_schema(name: &CStr) -> Option<Oid> {
    // SAFETY: the string outlives the call.
    let schema = unsafe { pg_sys::get_namespace_oid(name.as_ptr(), true) };
    (schema != Oid::INVALID).then_some(schema)
}

pub fn find_in(schema: Oid, name: &CStr) -> Option<Oid> {
    // SAFETY: the string outlives the call.
    let relation = unsafe { pg_sys::get_relname_relid(name.as_ptr(), schema) };
    (relation != Oid::INVALID).then_some(relation)
}

/// The relation that SQL would take this name for, in the database's encoding.
pub fn named(name: &CStr) -> Option<Oid> {
    // SAFETY: `to_regclass` takes a `text`, which is laid out as `bytea`, and returns an OID or null.
    unsafe { pgrx::direct_function_call(pg_sys::to_regclass, &[name.to_bytes().into_datum()]) }
}

/// Locks until the transaction ends, even if the current subtransaction aborts, and
/// catches up with invalidations. The relation need not exist any more.
pub fn lock(relation: Oid, lock: Lock) {
    // SAFETY: any OID can be locked.
    transaction::owned_by_top(|| unsafe {
        pg_sys::LockRelationOid(relation, lock as pg_sys::LOCKMODE)
    });
}

/// Gives up a lock that `lock` took.
pub fn unlock(relation: Oid, lock: Lock) {
    // SAFETY: one that is not held only draws a warning.
    transaction::owned_by_top(|| unsafe {
        pg_sys::UnlockRelationOid(relation, lock as pg_sys::LOCKMODE)
    });
}

/// Holds a reader's lock only during `read`, so that thousands of relations can be read in turn.
pub(super) fn briefly_locked<T>(relation: Oid, read: impl FnOnce() -> T) -> T {
    let mode = Lock::AccessShare as pg_sys::LOCKMODE;
    // SAFETY: any OID can be locked.
    unsafe { pg_sys::LockRelationOid(relation, mode) };
    let result = read();
    // SAFETY: the same resource owner took this lock just above.
    unsafe { pg_sys::UnlockRelationOid(relation, mode) };
    result
}

/// Whether this transaction created it.
pub fn is_new(relation: Oid) -> bool {
    // SAFETY: opening takes the lock, and fails if the relation is gone.
    unsafe { PgRelation::with_lock(relation, Lock::AccessShare as pg_sys::LOCKMODE) }.rd_createSubid
        != 0
}

pub fn may_update(role: Oid, relation: Oid) -> bool {
    // SAFETY: an unknown relation is an error.
    unsafe {
        pg_sys::pg_class_aclcheck(relation, role, pg_sys::ACL_UPDATE as pg_sys::AclMode)
            == pg_sys::AclResult::ACLCHECK_OK
    }
}
