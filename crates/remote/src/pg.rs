//! Timeouts for connecting, which `dblink` gives no way to pass.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pgrx::pg_sys;
use shardid_pg::error::Error;
use shardid_pg::subtransaction::{attempt_catching_cancels, attempt_then, unless_cancelled};

// From utils/timeout.h, which has no bindings. None raises an error short of FATAL.
unsafe extern "C" {
    fn RegisterTimeout(id: c_int, handler: extern "C" fn()) -> c_int;
    fn enable_timeout_after(id: c_int, delay_ms: c_int);
    fn disable_timeout(id: c_int, keep_indicator: bool);
}

/// Any number from `USER_TIMEOUT` up asks for a free one.
const ANY_TIMEOUT: c_int = c_int::MAX;

static HAS_EXPIRED: AtomicBool = AtomicBool::new(false);

/// Runs in the handler of SIGALRM, which also sets the latch.
extern "C" fn expire() {
    HAS_EXPIRED.store(true, Ordering::Relaxed);
    // SAFETY: these are the flags that the server's own handler of a cancel sets.
    unsafe {
        (&raw mut pg_sys::QueryCancelPending).write_volatile(1);
        (&raw mut pg_sys::InterruptPending).write_volatile(1);
    }
}

/// Attempts `work`, and cancels it after `timeout`. `None` means that it was.
pub fn attempt_within<T>(timeout: Duration, work: impl FnOnce() -> T) -> Option<Result<T, Error>> {
    static ID: OnceLock<c_int> = OnceLock::new();
    // SAFETY: a backend has set up its timeouts before it runs a query, and a library is never unloaded.
    let id = *ID.get_or_init(|| unsafe { RegisterTimeout(ANY_TIMEOUT, expire) });
    let timed = || {
        // SAFETY: the timeout is registered.
        unsafe { enable_timeout_after(id, timeout.as_millis().try_into().unwrap_or(c_int::MAX)) };
        work()
    };
    let outcome = attempt_catching_cancels(timed);
    // SAFETY: the timeout is registered. Once it is off, a cancel that it sent can be taken back.
    unsafe {
        disable_timeout(id, false);
        if HAS_EXPIRED.swap(false, Ordering::Relaxed) {
            (&raw mut pg_sys::QueryCancelPending).write_volatile(0);
            return None;
        }
    }
    Some(unless_cancelled(outcome))
}

/// Attempts `work`, in which libpq takes `timeout` for any connection that names none.
pub fn attempt_with_connect_timeout<T>(
    timeout: Duration,
    work: impl FnOnce() -> T,
) -> Result<T, Error> {
    const VARIABLE: &str = "PGCONNECT_TIMEOUT";
    let usual = std::env::var_os(VARIABLE).unwrap_or("0".into());
    // SAFETY: a backend has one thread, so nothing reads the environment meanwhile.
    unsafe { std::env::set_var(VARIABLE, timeout.as_secs().max(1).to_string()) };
    // SAFETY: as above.
    attempt_then(work, |_| unsafe { std::env::set_var(VARIABLE, usual) })
}
