//! Columns, as the catalog has them.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Oid};

pub fn exists(table: Oid, name: &CStr) -> bool {
    // SAFETY: the string outlives the call, and an unknown table has no columns.
    unsafe { pg_sys::get_attnum(table, name.as_ptr()) > 0 }
}
