//! Waiting in a way that can be cancelled.

use std::time::{Duration, Instant};

use pgrx::pg_sys;

/// Sleeps for at least this long, and shows as wait event `Extension`.
/// A latch would not do: its timeouts are whole milliseconds.
pub fn sleep(duration: Duration) {
    const SLICE: Duration = Duration::from_millis(10);
    let mut left = duration;
    while !left.is_zero() {
        report_wait(pg_sys::PG_WAIT_EXTENSION);
        std::thread::sleep(left.min(SLICE));
        report_wait(0);
        pgrx::check_for_interrupts!();
        left = left.saturating_sub(SLICE);
    }
}

/// Like `sleep`. A negative time is none.
pub fn sleep_micros(micros: i64) {
    sleep(Duration::from_micros(micros.max(0).unsigned_abs()));
}

/// Asks until `holds` says yes, or with a `timeout` for at most that long, and returns its last answer.
/// Each pause is a small part of the time waited so far, so a quick answer is noticed quickly.
pub fn poll(timeout: Option<Duration>, mut holds: impl FnMut() -> bool) -> bool {
    const SHORTEST: Duration = Duration::from_micros(10);
    const LONGEST: Duration = Duration::from_millis(100);
    let start = Instant::now();
    while !holds() {
        if timeout.is_some_and(|timeout| start.elapsed() > timeout) {
            return false;
        }
        sleep((start.elapsed() / 8).clamp(SHORTEST, LONGEST));
    }
    true
}

/// Puts off any cancel until `work`, which must not wait for anything, has ended.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: this is HOLD_INTERRUPTS. An error sets the count to zero, and skips the rest.
    unsafe { pg_sys::InterruptHoldoffCount += 1 };
    let result = work();
    // SAFETY: this is RESUME_INTERRUPTS, allowing for an error that `work` has caught.
    unsafe { pg_sys::InterruptHoldoffCount = pg_sys::InterruptHoldoffCount.saturating_sub(1) };
    result
}

fn report_wait(event: u32) {
    // SAFETY: this is pgstat_report_wait_start; the pointer is valid for a process's whole life.
    unsafe { pg_sys::my_wait_event_info.write_volatile(event) }
}
