//! Setting a sequence back, and the lock that this needs.

use pgrx::pg_sys::{self, Oid};

use super::invalidation;
use super::sequence::{self, Handle};

/// Keeps everyone else from a relation. Unlike `relation::lock`, it gives the lock up if the
/// current subtransaction aborts, so that a try which gets only some of its locks blocks nobody.
pub fn lock_out_others(relation: Oid) {
    // SAFETY: any OID can be locked.
    unsafe { pg_sys::LockRelationOid(relation, pg_sys::AccessExclusiveLock as pg_sys::LOCKMODE) }
}

/// Gives a permanent sequence a new file whose last value is `value`. A rollback restores the old one.
pub fn set_back(sequence: Oid, value: i64) {
    sequence::renew(sequence);
    let handle = Handle::unbound();
    while !handle.prepare() {
        handle.bind(sequence, invalidation::generation(), |_| {});
    }
    let Ok(_) = handle.advance(|_| Ok::<_, std::convert::Infallible>(value), |value| value);
}
