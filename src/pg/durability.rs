//! Making minted IDs durable before their transaction commits.

use std::cell::Cell;
use std::ffi::c_int;

use pgrx::pg_sys::SyncCommitLevel::{
    SYNCHRONOUS_COMMIT_LOCAL_FLUSH, SYNCHRONOUS_COMMIT_OFF, SYNCHRONOUS_COMMIT_REMOTE_WRITE,
};
use pgrx::pg_sys::{self, XLogRecPtr};
use shardid_pg::{BackendLocal, wait};

use super::transaction;

/// The last record waited for, and the `synchronous_commit` of that wait.
static SECURED: BackendLocal<Cell<(XLogRecPtr, c_int)>> = BackendLocal::new(Cell::new((0, 0)));

/// Waits for what a commit would: until the WAL that covers this transaction's IDs is flushed, and on the standbys.
#[inline]
pub fn secure_now() {
    // SAFETY: reads a setting.
    let wanted = (transaction::relied_on(), unsafe { pg_sys::synchronous_commit });
    if SECURED.get() != wanted {
        secure(wanted.0, wanted.1 as _);
        SECURED.set(wanted);
    }
}

#[cold]
fn secure(lsn: XLogRecPtr, level: pg_sys::SyncCommitLevel::Type) {
    if level == SYNCHRONOUS_COMMIT_OFF {
        return;
    }
    // SAFETY: it is the end of a record that has been inserted, or zero. No page is locked.
    unsafe { pg_sys::XLogFlush(lsn) };
    let mode = match level {
        SYNCHRONOUS_COMMIT_LOCAL_FLUSH => return,
        SYNCHRONOUS_COMMIT_REMOTE_WRITE => pg_sys::SYNC_REP_WAIT_WRITE,
        _ => pg_sys::SYNC_REP_WAIT_FLUSH,
    };
    // `SyncRepWaitForLSN` would swallow a cancel, and return as if the standbys had answered.
    wait::poll(None, || {
        // SAFETY: the structure lives in shared memory, and an aligned 64-bit word is read whole.
        let confirmed =
            unsafe { (&raw const (*pg_sys::WalSndCtl).lsn[mode as usize]).read_volatile() };
        lsn <= confirmed || !transaction::has_synchronous_standbys()
    });
}
