//! Catching an error, as a PL/pgSQL `EXCEPTION` block does.

use std::panic::AssertUnwindSafe;

use pgrx::PgSqlErrorCode::ERRCODE_QUERY_CANCELED;
use pgrx::{PgTryBuilder, pg_sys};

use crate::error::Error;

/// Runs `work` in a subtransaction, which an error rolls back. A cancel is raised, not returned.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    unless_cancelled(run(Success::Commits, work))
}

/// Like `attempt`, but always rolls back, which gives up the locks that a reader took.
pub fn attempt_and_roll_back<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    unless_cancelled(run(Success::RollsBack, work))
}

/// Like `attempt`, and then runs `clean_up` on the outcome, even if that is a cancel.
pub fn attempt_then<T>(
    work: impl FnOnce() -> T,
    clean_up: impl FnOnce(&Result<T, Error>),
) -> Result<T, Error> {
    let outcome = run(Success::Commits, work);
    clean_up(&outcome);
    unless_cancelled(outcome)
}

/// Returns a cancel too. It is for a caller that raises every error, or that sent the cancel itself,
/// and for a background worker, which has no client to tell.
pub fn attempt_catching_cancels<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    run(Success::Commits, work)
}

/// Raises any error of `work` anew, with `subject` before its message.
pub fn about<T>(subject: &str, work: impl FnOnce() -> T) -> T {
    attempt_catching_cancels(work).unwrap_or_else(|error| error.about(subject).raise())
}

/// Raises the error if it is a cancel.
pub fn unless_cancelled<T>(outcome: Result<T, Error>) -> Result<T, Error> {
    match outcome {
        Err(error) if error.is(ERRCODE_QUERY_CANCELED) => error.raise(),
        outcome => outcome,
    }
}

#[derive(PartialEq)]
enum Success {
    Commits,
    RollsBack,
}

fn run<T>(success: Success, work: impl FnOnce() -> T) -> Result<T, Error> {
    // SAFETY: this is PL/pgSQL's protocol. The error is copied and flushed before the rollback,
    // the subtransaction always ends here, and the caller's memory context and resource owner,
    // which outlive it, are put back.
    unsafe {
        let (context, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = context;
        let outcome = PgTryBuilder::new(AssertUnwindSafe(|| Ok(work())))
            .catch_others(|caught| Err(Error::from(caught)))
            .execute();
        pg_sys::CurrentMemoryContext = context;
        if success == Success::Commits && outcome.is_ok() {
            pg_sys::ReleaseCurrentSubTransaction();
        } else {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        pg_sys::CurrentMemoryContext = context;
        pg_sys::CurrentResourceOwner = owner;
        outcome
    }
}
