//! `ACCESS EXCLUSIVE` locks that a subtransaction's rollback gives up. No privilege is checked.

use pgrx::pg_sys::{self, Oid};

const MODE: pg_sys::LOCKMODE = pg_sys::AccessExclusiveLock as pg_sys::LOCKMODE;

pub fn take_if_free(relation: Oid) -> bool {
    // SAFETY: any OID can be locked.
    unsafe { pg_sys::ConditionalLockRelationOid(relation, MODE) }
}

pub fn queue_for(relation: Oid) {
    // SAFETY: any OID can be locked.
    unsafe { pg_sys::LockRelationOid(relation, MODE) };
    // A timeout that struck as the lock was granted belongs to this wait.
    pgrx::check_for_interrupts!();
}
