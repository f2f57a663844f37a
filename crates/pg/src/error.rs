//! Errors as PostgreSQL words them: a SQLSTATE, the fact, and where it helps a detail and a hint.

use pgrx::pg_sys::panic::{CaughtError, ErrorReport};
use pgrx::{PgLogLevel, PgSqlErrorCode};
use shardid_core::id::Shard;

use crate::text::for_message;

pub use PgSqlErrorCode::{
    ERRCODE_DATETIME_FIELD_OVERFLOW as TIME_OUT_OF_RANGE,
    ERRCODE_INSUFFICIENT_PRIVILEGE as NOT_PERMITTED,
    ERRCODE_INVALID_PARAMETER_VALUE as INVALID_ARGUMENT,
    ERRCODE_NULL_VALUE_NOT_ALLOWED as NULL_ARGUMENT,
    ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE as OUT_OF_RANGE,
    ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE as WRONG_STATE,
    ERRCODE_T_R_SERIALIZATION_FAILURE as RETRY, ERRCODE_UNDEFINED_OBJECT as UNKNOWN_OBJECT,
};

/// One that is about to be raised, or that was caught. It can be kept across transactions.
#[must_use = "an error does nothing until it is raised"]
pub struct Error {
    code: PgSqlErrorCode,
    message: String,
    detail: Option<String>,
    hint: Option<String>,
}

impl Error {
    #[cold]
    pub fn new(code: PgSqlErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), detail: None, hint: None }
    }

    pub fn handed_over(shard: Shard) -> Self {
        Self::new(RETRY, format!("shard {shard} is being handed over"))
            .hint("Retry the transaction.")
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Keeps the hint that it has, if any.
    pub fn or_hint(self, hint: impl Into<String>) -> Self {
        if self.hint.is_some() { self } else { self.hint(hint) }
    }

    /// Puts `subject` before the message.
    pub fn about(self, subject: &str) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    pub fn is(&self, code: PgSqlErrorCode) -> bool {
        self.code == code
    }

    /// A lock timeout or a deadlock.
    pub fn is_lock_conflict(&self) -> bool {
        self.is(PgSqlErrorCode::ERRCODE_LOCK_NOT_AVAILABLE)
            || self.is(PgSqlErrorCode::ERRCODE_T_R_DEADLOCK_DETECTED)
    }

    /// The message and the detail, on one line.
    pub fn summary(&self) -> String {
        let text = format!("{} {}", self.message, self.detail.as_deref().unwrap_or_default());
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[cold]
    #[track_caller]
    pub fn raise(self) -> ! {
        self.report(PgLogLevel::ERROR);
        unreachable!("an ERROR does not return")
    }

    #[track_caller]
    pub fn warn(self) {
        self.report(PgLogLevel::WARNING);
    }

    #[track_caller]
    fn report(self, level: PgLogLevel) {
        let report = ErrorReport::new(self.code, for_message(self.message), "shardid");
        let report = self.detail.map(for_message).into_iter().fold(report, ErrorReport::set_detail);
        self.hint.map(for_message).into_iter().fold(report, ErrorReport::set_hint).report(level);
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

pub trait OrRaise<T> {
    fn or_raise(self) -> T;
}

impl<T> OrRaise<T> for Result<T, Error> {
    #[track_caller]
    fn or_raise(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => error.raise(),
        }
    }
}

/// An argument that may not be null.
#[inline]
pub fn required<T>(value: Option<T>, name: &str) -> T {
    #[cold]
    fn null(name: &str) -> ! {
        Error::new(NULL_ARGUMENT, format!("{name} must not be null")).raise()
    }
    value.unwrap_or_else(|| null(name))
}
