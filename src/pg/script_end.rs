//! The parts of ending a transaction that SQL has no command for. With them, scripts can share one.

use pgrx::pg_sys;
use shardid_pg::spi;

/// What `SET CONSTRAINTS` had said when a subtransaction began.
pub struct ConstraintModes(());

impl ConstraintModes {
    /// It must be the first thing that the subtransaction does.
    pub fn save() -> Self {
        // This changes nothing, but a subtransaction's first such command keeps the modes for a rollback.
        spi::run("SET CONSTRAINTS pg_catalog.pg_class_oid_index IMMEDIATE", &[]);
        Self(())
    }

    /// Fires every deferred trigger, and puts the modes back. It must be called in the same subtransaction.
    pub fn check_all_and_restore(self) {
        spi::run("SET CONSTRAINTS ALL IMMEDIATE", &[]);
        // SAFETY: this is the triggers' part of a rollback. It frees the subtransaction's events, which
        // have all fired, and leaves nothing that the subtransaction's real end would free again.
        unsafe { pg_sys::AfterTriggerEndSubXact(false) };
    }
}

/// Whether a trigger of this table has yet to fire in this transaction.
pub fn has_pending_triggers(table: pg_sys::Oid) -> bool {
    // SAFETY: it only compares the OID with those of the queued events.
    unsafe { pg_sys::AfterTriggerPendingOnRel(table) }
}

/// The enum values that this transaction has added, which PostgreSQL lets nothing use before it commits.
pub struct UncommittedEnumValues(Vec<u32>);

impl UncommittedEnumValues {
    pub fn now() -> Self {
        // SAFETY: the space is of the size that was asked for, and is aligned for the OIDs that it gets.
        unsafe {
            let size = pg_sys::EstimateUncommittedEnumsSpace();
            let mut oids = vec![0; size / size_of::<u32>()];
            pg_sys::SerializeUncommittedEnums(oids.as_mut_ptr().cast(), size);
            Self(oids)
        }
    }

    pub fn have_grown(&self) -> bool {
        Self::now().0.len() > self.0.len()
    }

    /// Lets the values that were added since be used. An index that outlived a rollback would be
    /// left with an unknown value, so their types must be new in this transaction too.
    pub fn allow_later_ones(mut self) {
        // SAFETY: the first forgets the list, as the second requires. That reads what `now` wrote.
        unsafe {
            pg_sys::AtEOXact_Enum();
            pg_sys::RestoreUncommittedEnums(self.0.as_mut_ptr().cast());
        }
    }
}
