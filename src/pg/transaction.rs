//! What minting needs of the transaction: that it may write, and that its commit is durable.

use std::cell::Cell;
use std::ffi::c_int;

use pgrx::pg_sys::SyncCommitLevel::SYNCHRONOUS_COMMIT_OFF;
use pgrx::pg_sys::{self, XLogRecPtr};
use shardid_pg::BackendLocal;

use super::versions;

/// Tells this backend's transactions apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Serial(u64);

impl Serial {
    pub const NEVER: Self = Self(0);
}

static SERIAL: BackendLocal<Cell<u64>> = BackendLocal::new(Cell::new(1));
/// The end of the last WAL record that reserves an ID of this transaction, or zero.
static RELIED_ON: BackendLocal<Cell<XLogRecPtr>> = BackendLocal::new(Cell::new(0));

unsafe extern "C" {
    /// Declared again to skip pgrx's guard: it reads a variable and cannot fail.
    fn IsInParallelMode() -> bool;
}

#[inline]
pub fn serial() -> Serial {
    Serial(SERIAL.get())
}

/// Refuses where `nextval` would.
#[inline]
pub(super) fn require_writable() {
    // SAFETY: a flag is read, and the two checks only raise errors.
    unsafe {
        if pg_sys::XactReadOnly || IsInParallelMode() {
            pg_sys::PreventCommandIfReadOnly(c"next_id()".as_ptr());
            pg_sys::PreventCommandIfParallelMode(c"next_id()".as_ptr());
        }
    }
}

/// Before PostgreSQL 16, `RESET transaction_read_only` hides a standby from `require_writable`.
/// Asking once is enough: a server never goes back into recovery.
pub(super) fn require_primary() {
    // SAFETY: it only raises an error.
    unsafe { pg_sys::PreventCommandDuringRecovery(c"next_id()".as_ptr()) }
}

/// Runs `acquire` so that the locks and pins it takes belong to the top transaction.
#[inline]
pub(super) fn owned_by_top<T>(acquire: impl FnOnce() -> T) -> T {
    // SAFETY: both owners are live. If `acquire` fails, the abort that follows resets the variable.
    unsafe {
        let current = pg_sys::CurrentResourceOwner;
        pg_sys::CurrentResourceOwner = pg_sys::TopTransactionResourceOwner;
        let result = acquire();
        pg_sys::CurrentResourceOwner = current;
        result
    }
}

/// Makes this transaction's commit wait for the WAL up to `lsn`, whoever wrote it.
#[inline]
pub(super) fn rely_on(lsn: XLogRecPtr) {
    RELIED_ON.set(RELIED_ON.get().max(lsn));
}

#[inline]
pub(super) fn relied_on() -> XLogRecPtr {
    RELIED_ON.get()
}

pub(super) fn has_synchronous_standbys() -> bool {
    // SAFETY: a setting, which is null or a string.
    unsafe { pg_sys::SyncRepStandbyNames.as_ref() }.is_some_and(|first| *first != 0)
}

/// A commit flushes the WAL and waits for synchronous standbys only if the transaction has
/// an XID and wrote WAL. One that only minted may have neither, so give it both.
pub(super) fn make_commit_durable() {
    let lsn = RELIED_ON.get();
    if lsn == 0 {
        return;
    }
    // SAFETY: before commit the transaction is still in progress and may take an XID. It has
    // minted, so the server is not in recovery. `XactLastRecEnd` gets a real record's end,
    // and the commit record's replaces it.
    unsafe {
        if pg_sys::XactLastRecEnd == 0 {
            if !has_synchronous_standbys() && lsn <= versions::flushed_lsn() {
                return;
            }
            // An asynchronous commit would only ask the WAL writer, and that needs no XID.
            if pg_sys::synchronous_commit == SYNCHRONOUS_COMMIT_OFF as c_int {
                return pg_sys::XLogSetAsyncXactLSN(lsn);
            }
            pg_sys::XactLastRecEnd = lsn;
        }
        pg_sys::GetTopTransactionId();
    }
}

pub(super) fn end() {
    RELIED_ON.set(0);
    SERIAL.set(SERIAL.get() + 1);
}
