//! A setting that is a duration or `off`, which pgrx's settings cannot do safely.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_guard, pg_sys};
use shardid_pg::BackendLocal;

pub static MAX_CLOCK_ERROR: OptionalDuration = OptionalDuration::new(assign_max_clock_error);
pub static MAX_JUMP: OptionalDuration = OptionalDuration::new(assign_max_jump);

type AssignHook = unsafe extern "C-unwind" fn(*const c_char, *mut c_void);

/// Off by default, and for superusers to set.
pub struct OptionalDuration {
    text: GucSetting<Option<CString>>,
    ms: BackendLocal<Cell<Option<i32>>>,
    /// Each has its own, since a hook is not told which setting it serves.
    assign_hook: AssignHook,
}

impl OptionalDuration {
    const fn new(assign_hook: AssignHook) -> Self {
        Self {
            text: GucSetting::<Option<CString>>::new(Some(c"off")),
            ms: BackendLocal::new(Cell::new(None)),
            assign_hook,
        }
    }

    #[inline]
    pub fn ms(&self) -> Option<i64> {
        self.ms.get().map(i64::from)
    }

    pub fn define(&'static self, name: &'static CStr, meaning: &'static CStr) {
        // SAFETY: both hooks are guarded and raise no error.
        unsafe {
            GucRegistry::define_string_guc_with_hooks(
                name,
                meaning,
                c"A duration, or off.",
                &self.text,
                GucContext::Suset,
                GucFlags::default(),
                Some(check),
                Some(self.assign_hook),
                None,
            );
        }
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
                c"Give a duration of up to 24 days, such as '100ms' or '5min', or off."
                    .as_ptr()
                    .cast_mut();
        }
        valid
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn assign_max_clock_error(value: *const c_char, _extra: *mut c_void) {
    // SAFETY: the value is a string that `check` has passed.
    MAX_CLOCK_ERROR.ms.set(parse(unsafe { CStr::from_ptr(value) }).unwrap_or_default());
}

#[pg_guard]
unsafe extern "C-unwind" fn assign_max_jump(value: *const c_char, _extra: *mut c_void) {
    // SAFETY: the value is a string that `check` has passed.
    MAX_JUMP.ms.set(parse(unsafe { CStr::from_ptr(value) }).unwrap_or_default());
}
