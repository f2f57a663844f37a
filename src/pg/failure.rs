//! Catching an error, as a PL/pgSQL `EXCEPTION` block does.

use std::panic::AssertUnwindSafe;

use pgrx::pg_sys::panic::CaughtError;
use pgrx::{PgSqlErrorCode, PgTryBuilder, pg_sys};

use crate::error::Error;

/// A caught error.
pub struct Failure {
    code: PgSqlErrorCode,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
}

impl Failure {
    pub fn is(&self, code: PgSqlErrorCode) -> bool {
        self.code == code
    }

    /// Puts `subject` before the message.
    pub fn about(self, subject: &str) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    pub fn or_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: self.hint.or_else(|| Some(hint.into())), ..self }
    }

    /// For a caller that goes on after a failure: a cancel must still stop it.
    pub fn unless_cancelled(self) -> Self {
        if self.is(PgSqlErrorCode::ERRCODE_QUERY_CANCELED) { self.raise() } else { self }
    }

    /// The message and the detail, on one line.
    pub fn summary(&self) -> String {
        let text = format!("{} {}", self.message, self.detail.as_deref().unwrap_or_default());
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn raise(self) -> ! {
        let mut error = Error::new(self.code, self.message);
        if let Some(detail) = self.detail {
            error = error.detail(detail);
        }
        if let Some(hint) = self.hint {
            error = error.hint(hint);
        }
        error.raise()
    }

    fn caught(error: &CaughtError) -> Self {
        let (CaughtError::PostgresError(report)
        | CaughtError::ErrorReport(report)
        | CaughtError::RustPanic { ereport: report, .. }) = error;
        Self {
            code: report.sql_error_code(),
            message: report.message().into(),
            detail: report.detail().map(Into::into),
            hint: report.hint().map(Into::into),
        }
    }
}

/// Runs `work` in a subtransaction, which an error rolls back.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    // SAFETY: this is PL/pgSQL's protocol. The subtransaction always ends here, and the
    // caller's memory context and resource owner, which outlive it, are put back.
    unsafe {
        let (context, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = context;
        let outcome = PgTryBuilder::new(AssertUnwindSafe(|| Ok(work())))
            .catch_others(|error| Err(Failure::caught(&error)))
            .execute();
        pg_sys::CurrentMemoryContext = context;
        match outcome {
            Ok(_) => pg_sys::ReleaseCurrentSubTransaction(),
            Err(_) => pg_sys::RollbackAndReleaseCurrentSubTransaction(),
        }
        pg_sys::CurrentMemoryContext = context;
        pg_sys::CurrentResourceOwner = owner;
        outcome
    }
}
