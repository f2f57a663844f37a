//! Transactions for the loops that commit, and subtransactions for work that may fail.

use std::ffi::CStr;
use std::panic::AssertUnwindSafe;

use pgrx::{PgTryBuilder, pg_sys};

use super::settings;
use crate::error::{ERRCODE_QUERY_CANCELED, Error};

pub fn is_read_only() -> bool {
    // SAFETY: a flag is read. A standby's transactions all have it set.
    unsafe { pg_sys::XactReadOnly }
}

/// Also guards writes to other servers, which know nothing of this transaction.
pub fn require_writable(action: &CStr) {
    // SAFETY: the string outlives the call.
    unsafe { pg_sys::PreventCommandIfReadOnly(action.as_ptr()) }
}

/// Whether each statement takes a snapshot of its own.
pub fn is_read_committed() -> bool {
    // SAFETY: a variable is read.
    unsafe { pg_sys::XactIsoLevel < pg_sys::XACT_REPEATABLE_READ as i32 }
}

/// Makes this transaction's commit wait for the disk, whatever `synchronous_commit` says.
pub fn commit_durably() {
    // SAFETY: it sets a flag that the end of the transaction clears.
    unsafe { pg_sys::ForceSyncCommit() }
}

/// Runs `work` in a subtransaction, and returns its error instead of raising it. A client's cancel is raised.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    subtransaction(true, work)
}

/// The same, but it always rolls back, which gives up the locks that a reader took.
pub fn glance<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    subtransaction(false, work)
}

fn subtransaction<T>(keep: bool, work: impl FnOnce() -> T) -> Result<T, Error> {
    // SAFETY: this is PL/pgSQL's protocol for a block with an exception handler. The error is
    // copied and flushed before the rollback, and the saved context and owner outlive both.
    let (result, has_client) = unsafe {
        let (context, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        let result = PgTryBuilder::new(AssertUnwindSafe(|| Ok(work())))
            .catch_others(|caught| Err(Error::from(caught)))
            .execute();
        if keep && result.is_ok() {
            pg_sys::ReleaseCurrentSubTransaction();
        } else {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        pg_sys::CurrentMemoryContext = context;
        pg_sys::CurrentResourceOwner = owner;
        (result, pg_sys::MyBgworkerEntry.is_null())
    };
    match result {
        Err(error) if error.code == ERRCODE_QUERY_CANCELED && has_client => error.raise(),
        result => result,
    }
}

#[derive(PartialEq)]
enum Host {
    Worker,
    Procedure,
    /// A procedure inside its caller's transaction.
    Block,
}

/// The right to run one transaction after another.
pub struct Transactions(Host);

impl Transactions {
    /// For the top level of a background worker that has connected.
    pub fn in_worker() -> Self {
        // SAFETY: no precondition.
        assert!(unsafe { !pg_sys::IsTransactionState() });
        Self(Host::Worker)
    }

    pub(super) fn in_procedure(may_commit: bool, work: impl FnOnce(&mut Self)) {
        if !may_commit {
            return work(&mut Self(Host::Block));
        }
        // SAFETY: a CALL that is not atomic may open such a connection, and commit through it.
        unsafe { pg_sys::SPI_connect_ext(pg_sys::SPI_OPT_NONATOMIC as i32) };
        let mut transactions = Self(Host::Procedure);
        transactions.commit();
        work(&mut transactions);
        // SAFETY: the connection is the one opened above.
        unsafe { pg_sys::SPI_finish() };
    }

    pub fn can_commit(&self) -> bool {
        self.0 != Host::Block
    }

    /// Runs `work` in a `READ COMMITTED` transaction of its own, if there can be one. A wait for
    /// a lock times out, so that one open transaction does not hold up the whole queue.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> Result<T, Error> {
        const SETTINGS: &[(&CStr, &CStr)] =
            &[(c"search_path", c"pg_catalog, pg_temp"), (c"lock_timeout", c"500ms")];
        // SAFETY: a worker is between transactions. Where we commit, the transaction is new and
        // has no snapshot, so its isolation may still be chosen.
        unsafe {
            if self.0 == Host::Worker {
                pg_sys::SetCurrentStatementStartTimestamp();
                pg_sys::StartTransactionCommand();
            }
            if self.can_commit() {
                pg_sys::XactIsoLevel = pg_sys::XACT_READ_COMMITTED as i32;
            }
            pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        }
        let result = attempt(|| settings::with(SETTINGS, work));
        // SAFETY: the snapshot is the one pushed above.
        unsafe { pg_sys::PopActiveSnapshot() };
        self.commit();
        result
    }

    fn commit(&mut self) {
        // SAFETY: no subtransaction, snapshot or inner SPI connection of ours is open.
        unsafe {
            match self.0 {
                Host::Worker => {
                    pg_sys::CommitTransactionCommand();
                    // Autovacuum learns of the queue's dead rows from this.
                    pg_sys::pgstat_report_stat(false);
                }
                Host::Procedure => {
                    pg_sys::SPI_commit();
                    pg_sys::SPI_start_transaction();
                }
                Host::Block => {}
            }
        }
    }
}
