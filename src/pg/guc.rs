//! What pgrx's settings cannot do safely: `shardid.max_clock_error` is a duration or `off`.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_guard, pg_sys};
use shardid_pg::BackendLocal;

static TEXT: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(Some(c"off"));
static LIMIT_MS: BackendLocal<Cell<Option<i32>>> = BackendLocal::new(Cell::new(None));

#[inline]
pub fn max_clock_error_ms() -> Option<i64> {
    LIMIT_MS.get().map(i64::from)
}

pub fn define_max_clock_error() {
    // SAFETY: both hooks are guarded and raise no error.
    unsafe {
        GucRegistry::define_string_guc_with_hooks(
            c"shardid.max_clock_error",
            c"Refuse to mint while the kernel's bound on its clock's error is above this.",
            c"A duration, or off.",
            &TEXT,
            GucContext::Suset,
            GucFlags::default(),
            Some(check),
            Some(assign),
            None,
        );
    }
}

fn parse(text: &CStr) -> Result<Option<i32>, ()> {
    if text.to_bytes().trim_ascii().eq_ignore_ascii_case(b"off") {
        return Ok(None);
    }
    let mut ms = 0;
    // SAFETY: the pointers are valid for the call, and the hint is an optional result.
    let parsed = unsafe {
        pg_sys::parse_int(text.as_ptr(), &mut ms, pg_sys::GUC_UNIT_MS as i32, std::ptr::null_mut())
    };
    if parsed && ms >= 0 { Ok(Some(ms)) } else { Err(()) }
}

#[pg_guard]
unsafe extern "C-unwind" fn check(
    value: *mut *mut c_char,
    _extra: *mut *mut c_void,
    _source: pg_sys::GucSource::Type,
) -> bool {
    // SAFETY: the value is a string, never null since the boot value is not. The hint is only read.
    unsafe {
        let valid = parse(CStr::from_ptr(*value)).is_ok();
        if !valid {
            pg_sys::GUC_check_errhint_string =
                c"Give a duration such as '100ms', or off.".as_ptr().cast_mut();
        }
        valid
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn assign(value: *const c_char, _extra: *mut c_void) {
    // SAFETY: the value is a string that `check` has passed.
    LIMIT_MS.set(parse(unsafe { CStr::from_ptr(value) }).unwrap_or_default());
}
