//! The server's settings.

use std::ffi::CStr;

use pgrx::pg_sys::{self, GucAction, GucContext, GucSource};

use crate::text;

/// What our own SQL runs under, so that no user's object can stand in for a built-in one.
pub const SAFE_SEARCH_PATH: (&CStr, &CStr) = (c"search_path", c"pg_catalog, pg_temp");

/// Runs `work` under these settings. Then undoes them, and whatever `work` has set.
pub fn with<T>(settings: &[(&CStr, &CStr)], work: impl FnOnce() -> T) -> T {
    // SAFETY: the level is closed below or, after an error, by the abort.
    let level = unsafe { pg_sys::NewGUCNestLevel() };
    for (name, value) in settings {
        set(name, value, GucAction::GUC_ACTION_SAVE);
    }
    let result = work();
    // SAFETY: this is the level opened above.
    unsafe { pg_sys::AtEOXact_GUC(false, level) };
    result
}

/// Turns `synchronous_commit` on for this transaction, if it is off.
pub fn commit_synchronously() {
    if get(c"synchronous_commit") == "off" {
        set(c"synchronous_commit", c"on", GucAction::GUC_ACTION_LOCAL);
    }
}

/// The value of a setting that PostgreSQL defines. A duration has no unit.
pub fn get(name: &CStr) -> String {
    // SAFETY: the result is a string, which is copied at once. An unknown name is an error.
    unsafe { text::decode_c(pg_sys::GetConfigOption(name.as_ptr(), false, false)) }
}

fn set(name: &CStr, value: &CStr, action: GucAction::Type) {
    let (context, source) = (GucContext::PGC_USERSET, GucSource::PGC_S_SESSION);
    // SAFETY: both strings are copied.
    unsafe {
        pg_sys::set_config_option(
            name.as_ptr(),
            value.as_ptr(),
            context,
            source,
            action,
            true,
            0,
            false,
        )
    };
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
