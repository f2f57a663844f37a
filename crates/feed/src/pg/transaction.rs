//! Transactions for the loops that commit.

use pgrx::pg_sys;
use shardid_pg::error::Error;
use shardid_pg::settings::{self, SAFE_SEARCH_PATH};
use shardid_pg::subtransaction::{attempt, attempt_catching_cancels};

/// Makes this transaction's commit wait for the disk, whatever `synchronous_commit` says.
pub fn commit_durably() {
    // SAFETY: it sets a flag that the end of the transaction clears.
    unsafe { pg_sys::ForceSyncCommit() }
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

    /// # Safety
    /// `call` is the call in progress.
    pub unsafe fn in_procedure(call: pg_sys::FunctionCallInfo, work: impl FnOnce(&mut Self)) {
        // SAFETY: the call is live, and its context is null or a node, whose tag is checked.
        let may_commit = unsafe {
            let context = (*call).context;
            pgrx::is_a(context, pg_sys::NodeTag::T_CallContext)
                && !(*context.cast::<pg_sys::CallContext>()).atomic
        };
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

    /// Runs `work` in a `READ COMMITTED` transaction of its own, if there can be one.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> Result<T, Error> {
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
        let work = || settings::with(&[SAFE_SEARCH_PATH], work);
        let result =
            if self.0 == Host::Worker { attempt_catching_cancels(work) } else { attempt(work) };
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
