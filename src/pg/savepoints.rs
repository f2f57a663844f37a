//! A lock that `ROLLBACK TO` does not give up. It is named after a schema, and PostgreSQL itself never takes it.

use pgrx::pg_sys::{self, Oid};

use super::transaction;

/// PostgreSQL locks a schema as part 0.
const PART: u16 = 1;

#[inline]
pub fn is_inside_one() -> bool {
    // SAFETY: no precondition.
    unsafe { pg_sys::IsSubTransaction() }
}

/// Shares the lock until the whole transaction ends.
pub fn share_lock(schema: Oid) {
    transaction::owned_by_top(|| lock(schema, pg_sys::AccessShareLock));
}

/// Waits for those who share the lock. A rollback does give this one up.
pub fn take_lock(schema: Oid) {
    lock(schema, pg_sys::AccessExclusiveLock);
}

fn lock(schema: Oid, mode: u32) {
    let mode = mode as pg_sys::LOCKMODE;
    // SAFETY: any OID can be locked.
    unsafe { pg_sys::LockDatabaseObject(pg_sys::NamespaceRelationId, schema, PART, mode) }
}
