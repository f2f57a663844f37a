//! Finding and locking relations, without the caller's privileges or `search_path`.

use std::ffi::CStr;

use pgrx::IntoDatum;
use pgrx::pg_sys::{self, Oid};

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
    // SAFETY: the strings outlive the calls. No relation is in the invalid schema.
    let relation = unsafe {
        pg_sys::get_relname_relid(name.as_ptr(), pg_sys::get_namespace_oid(schema.as_ptr(), true))
    };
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

pub fn may_update(role: Oid, relation: Oid) -> bool {
    // SAFETY: an unknown relation is an error.
    unsafe {
        pg_sys::pg_class_aclcheck(relation, role, pg_sys::ACL_UPDATE as pg_sys::AclMode)
            == pg_sys::AclResult::ACLCHECK_OK
    }
}
