//! Making `lastval()` return a value of our choosing.
//!
//! It returns this backend's own copy of what it last took from a sequence, and only `nextval`
//! chooses the sequence. So we take the value from a helper, whose stored state means nothing.

use pgrx::pg_sys::{self, Buffer, Oid};
use pgrx::{IntoDatum, direct_function_call};
use shardid_pg::{context, wait};

use super::page::Locked;
use super::relation::{self, Lock};
use super::sequence;

/// While a page says that the WAL covers more values, `nextval` logs only after a checkpoint.
const COVERED: i64 = 32;

unsafe extern "C-unwind" {
    fn nextval_internal(sequence: Oid, check_permissions: bool) -> i64;
}

/// Needs no privilege, and changes the `currval` of `helper` alone.
pub fn set(helper: Oid, value: i64) {
    relation::lock(helper, Lock::RowExclusive);
    let Some(relation) = sequence::open(helper) else { return };
    // A cancel halfway could leave this backend with another's value.
    // SAFETY: the relation is an open sequence, whose page stays pinned throughout. The caller
    // has minted, so the server is not in recovery.
    wait::uninterrupted(|| unsafe {
        let buffer = pg_sys::ReadBuffer(relation.as_ptr(), 0);
        store(buffer, |_| value.wrapping_sub(1));
        let taken = pg_sys::ffi::pg_guard_ffi_boundary(|| nextval_internal(helper, false));
        if taken != value {
            // Another backend came in between. This cannot be raced, but costs a WAL record.
            context::as_role((*relation.rd_rel).relowner, || {
                let arguments = [helper.into_datum(), value.into_datum()];
                direct_function_call::<i64>(pg_sys::setval_oid, &arguments)
            });
        }
        // Everyone may read the helper, so leave no ID in it.
        store(buffer, |stored| if stored == value || stored == taken { 0 } else { stored });
        pg_sys::ReleaseBuffer(buffer);
    });
}

/// Does not dirty the page: nothing is lost with the change.
///
/// # Safety
/// `buffer` is a sequence's pinned page.
unsafe fn store(buffer: Buffer, change: impl FnOnce(i64) -> i64) {
    // SAFETY: the caller's promise.
    let mut page = unsafe { Locked::new(buffer) };
    page.write(change(page.state().last_value), COVERED);
    page.unlock();
}
