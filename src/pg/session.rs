//! Facts about this connection.

use std::ffi::{CStr, c_char};

use pgrx::pg_sys::{self, Oid};

pub fn user() -> Oid {
    // SAFETY: no precondition.
    unsafe { pg_sys::GetUserId() }
}

pub fn role_name(role: Oid) -> String {
    // SAFETY: the result is a string, or an error is raised.
    unsafe { owned(pg_sys::GetUserNameFromId(role, false)) }
}

pub fn database_name() -> String {
    // SAFETY: the database that we are connected to exists, so the result is a string.
    unsafe { owned(pg_sys::get_database_name(pg_sys::MyDatabaseId)) }
}

/// # Safety
/// `text` points to a NUL-terminated string.
unsafe fn owned(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
