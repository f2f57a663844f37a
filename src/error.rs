//! Errors as PostgreSQL words them: a SQLSTATE, the fact, and where it helps a detail and a hint.

use pgrx::pg_sys::panic::ErrorReport;
use pgrx::{PgLogLevel, PgSqlErrorCode};

use crate::pg::text::for_message;

pub use PgSqlErrorCode::{
    ERRCODE_DATETIME_FIELD_OVERFLOW as TIME_OUT_OF_RANGE,
    ERRCODE_INSUFFICIENT_PRIVILEGE as NOT_PERMITTED,
    ERRCODE_NULL_VALUE_NOT_ALLOWED as NULL_ARGUMENT,
    ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE as OUT_OF_RANGE,
    ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE as WRONG_STATE,
    ERRCODE_T_R_SERIALIZATION_FAILURE as RETRY, ERRCODE_UNDEFINED_OBJECT as UNKNOWN_OBJECT,
};

#[must_use = "an error does nothing until it is raised"]
pub struct Error(ErrorReport);

impl Error {
    #[cold]
    #[track_caller]
    pub fn new(code: PgSqlErrorCode, message: impl Into<String>) -> Self {
        Self(ErrorReport::new(code, for_message(message.into()), "shardid"))
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self(self.0.set_detail(for_message(detail.into())))
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self(self.0.set_hint(for_message(hint.into())))
    }

    #[cold]
    pub fn raise(self) -> ! {
        self.0.report(PgLogLevel::ERROR);
        unreachable!("an ERROR does not return")
    }

    pub fn warn(self) {
        self.0.report(PgLogLevel::WARNING);
    }
}
