//! What a row's header tells of its past, and SQL does not.

use pgrx::PgRelation;
use pgrx::pg_sys::{self, ItemPointerData, Oid};

use super::relation::Lock;

/// Whether an insert wrote this version, rather than an update, and its `xmin` still has an age.
/// `place` is the `ctid` of a row that this transaction has read.
pub fn is_unfrozen_insert(table: Oid, mut place: ItemPointerData) -> bool {
    // SAFETY: the table is open while the slot lives. A heap checks the place, and fills the
    // slot with a tuple whose page stays pinned until the slot is dropped.
    unsafe {
        let table = PgRelation::with_lock(table, Lock::AccessShare as pg_sys::LOCKMODE);
        if (*table.rd_rel).relam != pg_sys::HEAP_TABLE_AM_OID {
            return false;
        }
        let fetch = (*table.rd_tableam).tuple_fetch_row_version.expect("a heap can fetch");
        let slot = pg_sys::table_slot_create(table.as_ptr(), std::ptr::null_mut());
        let is_there = pg_sys::ffi::pg_guard_ffi_boundary(|| {
            fetch(table.as_ptr(), &mut place, &raw mut pg_sys::SnapshotAnyData, slot)
        });
        let flags = is_there.then(|| {
            let tuple = pg_sys::ExecFetchSlotHeapTuple(slot, false, std::ptr::null_mut());
            u32::from((*(*tuple).t_data).t_infomask)
        });
        pg_sys::ExecDropSingleTupleTableSlot(slot);
        flags.is_some_and(|flags| {
            flags & pg_sys::HEAP_UPDATED == 0
                && flags & pg_sys::HEAP_XMIN_FROZEN != pg_sys::HEAP_XMIN_FROZEN
        })
    }
}
