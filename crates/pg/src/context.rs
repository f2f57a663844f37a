//! The circumstances in which code runs: its user, its snapshot, and what it may do.

use std::ffi::{CStr, c_int};

use pgrx::pg_sys::{self, Oid};

use crate::error::{Error, NOT_PERMITTED};
use crate::extension::Extension;
use crate::{session, settings};

/// Whether the PL/pgSQL procedure that called this function may commit.
pub fn caller_can_commit() -> bool {
    // SAFETY: no precondition.
    unsafe {
        let is_in_block = pg_sys::IsTransactionBlock() || pg_sys::IsSubTransaction();
        !is_in_block && pg_sys::SPI_inside_nonatomic_context()
    }
}

/// Whether the client has begun a transaction, or sent several statements as one.
pub fn is_in_transaction_block() -> bool {
    // SAFETY: no precondition.
    unsafe { pg_sys::IsTransactionBlock() }
}

/// Whether each statement takes a snapshot of its own.
pub fn is_read_committed() -> bool {
    // SAFETY: a variable is read.
    unsafe { pg_sys::XactIsoLevel < pg_sys::XACT_REPEATABLE_READ as i32 }
}

pub fn is_read_only() -> bool {
    // SAFETY: a flag is read.
    unsafe { pg_sys::XactReadOnly }
}

/// Refuses by name, where SPI would fail with an internal error. Before PostgreSQL 16,
/// `RESET transaction_read_only` hides a standby from the first check.
pub fn require_writable(command: &CStr) {
    // SAFETY: they only raise errors.
    unsafe {
        pg_sys::PreventCommandIfReadOnly(command.as_ptr());
        pg_sys::PreventCommandDuringRecovery(command.as_ptr());
    }
}

/// Keeps the client's statement, which holds a password, out of the log entry of an error,
/// and from now on out of `pg_stat_activity`.
pub fn hide_statement() {
    // SAFETY: the text is copied.
    unsafe {
        pg_sys::pgstat_report_activity(
            pg_sys::BackendState::STATE_RUNNING,
            c"<hidden by shardid>".as_ptr(),
        )
    }
    // SAFETY: the variable is null between statements too, so its readers allow for that.
    unsafe { pg_sys::debug_query_string = std::ptr::null() }
}

/// Runs `work` as a `SECURITY DEFINER` function of `role` would run. The extension's tables led to
/// `role`, so it is refused unless the extension's owner has its rights. A superuser is let through
/// for work on the extension's own objects: `shardid_remote` refuses to connect as one.
pub fn as_role<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    if !session::is_superuser(role) && !session::has_rights_of(Extension::find().owner, role) {
        let role = session::role_name(role);
        Error::new(NOT_PERMITTED, format!("permission denied to act as role \"{role}\""))
            .detail("The owner of extension shardid does not have the rights of that role.")
            .hint("Give the current role logins of its own, with shardid.grant_access().")
            .raise();
    }
    with_user(role, pg_sys::SECURITY_LOCAL_USERID_CHANGE, work)
}

/// Runs `work` as `role`. It cannot become another, nor leave a setting, a temporary object or a
/// deferred trigger behind for the caller.
pub fn confined_to<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    let restrictions = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION;
    with_user(role, restrictions, || settings::with(&[], work))
}

fn with_user<T>(role: Oid, restrictions: u32, work: impl FnOnce() -> T) -> T {
    let (mut user, mut flags) = (Oid::INVALID, 0);
    // SAFETY: the user is put back below or, after an error, by the abort.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut flags);
        pg_sys::SetUserIdAndSecContext(role, flags | restrictions as c_int);
    }
    let result = work();
    // SAFETY: these are the values read above.
    unsafe { pg_sys::SetUserIdAndSecContext(user, flags) };
    result
}

/// pgrx keeps the caller's snapshot until the *current* transaction has an XID, so a new
/// subtransaction would not see what its parent has just written. This lets `read` see it.
pub(crate) fn seeing_own_writes<T>(read: impl FnOnce() -> T) -> T {
    // SAFETY: a snapshot may be taken outside parallel mode. It is popped here or by the abort.
    unsafe {
        let none = pg_sys::InvalidTransactionId;
        let is_blind = pg_sys::GetCurrentTransactionIdIfAny() == none
            && pg_sys::GetTopTransactionIdIfAny() != none
            && !pg_sys::IsInParallelMode();
        if !is_blind {
            return read();
        }
        pg_sys::CommandCounterIncrement();
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = read();
        pg_sys::PopActiveSnapshot();
        result
    }
}

/// Tells concurrent index builds not to wait for this transaction's snapshot, as they tell
/// each other. Until it ends, the transaction must read no table that is being indexed.
pub fn stand_aside_for_index_builds() {
    /// The place of `ProcArrayLock`, a macro that has no binding.
    const PROC_ARRAY_LOCK: usize = 4;
    // SAFETY: this is `set_indexsafe_procflags` of indexcmds.c. The lock guards both copies of
    // the flags, and the end of the transaction clears this one.
    unsafe {
        let lock = &raw mut (*pg_sys::MainLWLockArray.add(PROC_ARRAY_LOCK)).lock;
        pg_sys::LWLockAcquire(lock, pg_sys::LWLockMode::LW_EXCLUSIVE);
        let me = pg_sys::MyProc;
        (*me).statusFlags |= pg_sys::PROC_IN_SAFE_IC as u8;
        *(*pg_sys::ProcGlobal).statusFlags.add((*me).pgxactoff as usize) = (*me).statusFlags;
        pg_sys::LWLockRelease(lock);
    }
}
