//! Changing the server's settings for a while.

use std::ffi::CStr;

use pgrx::pg_sys::{self, GucAction, GucContext, GucSource};

/// Runs `work` as a function with these `SET` clauses would.
pub fn with<T>(settings: &[(&CStr, &CStr)], work: impl FnOnce() -> T) -> T {
    // SAFETY: no precondition; an abort closes the level if `work` fails.
    let level = unsafe { pg_sys::NewGUCNestLevel() };
    for (name, value) in settings {
        // SAFETY: both strings are copied.
        unsafe {
            pg_sys::set_config_option(
                name.as_ptr(),
                value.as_ptr(),
                GucContext::PGC_USERSET,
                GucSource::PGC_S_SESSION,
                GucAction::GUC_ACTION_SAVE,
                true,
                0,
                false,
            );
        }
    }
    let result = work();
    // SAFETY: the level is the one opened above.
    unsafe { pg_sys::AtEOXact_GUC(true, level) };
    result
}

/// Makes a misspelt setting an error instead of a placeholder.
pub fn reserve_prefix(prefix: &'static CStr) {
    #[cfg(feature = "pg14")]
    use pg_sys::EmitWarningsOnPlaceholders as reserve;
    #[cfg(not(feature = "pg14"))]
    use pg_sys::MarkGUCPrefixReserved as reserve;
    // SAFETY: the string outlives the call.
    unsafe { reserve(prefix.as_ptr()) }
}
