//! Errors that can be raised, or caught and kept across transactions.

use pgrx::pg_sys::panic::{CaughtError, ErrorReport};
use pgrx::{PgLogLevel, PgSqlErrorCode};

pub use PgSqlErrorCode::*;

#[must_use = "an error does nothing until it is raised"]
pub struct Error {
    pub code: PgSqlErrorCode,
    message: String,
    detail: Option<String>,
    hint: Option<String>,
}

impl Error {
    pub fn new(code: PgSqlErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), detail: None, hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Puts what was being done before the message.
    pub fn during(self, action: &str) -> Self {
        Self { message: format!("{action}: {}", self.message), ..self }
    }

    /// Whether it comes of a lock or of a shard's handover, so that trying again will help.
    pub fn is_passing(&self) -> bool {
        matches!(
            self.code,
            ERRCODE_T_R_SERIALIZATION_FAILURE
                | ERRCODE_T_R_DEADLOCK_DETECTED
                | ERRCODE_LOCK_NOT_AVAILABLE
        )
    }

    /// Whether a statement would get it from a server that does not own the shard.
    pub fn may_be_misdirected(&self) -> bool {
        matches!(
            self.code,
            ERRCODE_UNDEFINED_TABLE
                | ERRCODE_INVALID_SCHEMA_NAME
                | ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE
        )
    }

    pub fn raise(self) -> ! {
        self.report(PgLogLevel::ERROR);
        unreachable!("an ERROR does not return")
    }

    pub fn warn(self) {
        self.report(PgLogLevel::WARNING);
    }

    fn report(self, level: PgLogLevel) {
        let report = ErrorReport::new(self.code, self.message, "shardid_feed");
        let report = self.detail.into_iter().fold(report, ErrorReport::set_detail);
        self.hint.into_iter().fold(report, ErrorReport::set_hint).report(level);
    }
}

impl From<CaughtError> for Error {
    fn from(caught: CaughtError) -> Self {
        let (CaughtError::PostgresError(report)
        | CaughtError::ErrorReport(report)
        | CaughtError::RustPanic { ereport: report, .. }) = caught;
        Self {
            code: report.sql_error_code(),
            message: report.message().into(),
            detail: report.detail().map(Into::into),
            hint: report.hint().map(Into::into),
        }
    }
}
