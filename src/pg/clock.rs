//! The wall clock, and the kernel's opinion of it.

use std::mem::MaybeUninit;

#[inline]
fn now() -> libc::timespec {
    let mut time = MaybeUninit::uninit();
    // SAFETY: with this clock and a valid pointer the call cannot fail, so it fills `time`.
    unsafe {
        libc::clock_gettime(libc::CLOCK_REALTIME, time.as_mut_ptr());
        time.assume_init()
    }
}

#[inline]
pub fn unix_ms() -> i64 {
    let time = now();
    time.tv_sec * 1000 + i64::from(time.tv_nsec as u32 / 1_000_000)
}

pub fn unix_micros() -> i64 {
    let time = now();
    time.tv_sec * 1_000_000 + time.tv_nsec / 1000
}

/// The kernel's bound on its clock's error in microseconds, or `None` if it is unsynchronised or will not say.
pub fn kernel_error_micros() -> Option<i64> {
    // SAFETY: all zeroes is a valid `timex`, and with `modes` zero the call only reads.
    let (state, report) = unsafe {
        let mut report: libc::timex = std::mem::zeroed();
        (libc::ntp_adjtime(&mut report), report)
    };
    (state != -1 && state != libc::TIME_ERROR).then_some(report.maxerror)
}
