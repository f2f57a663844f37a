//! Time since the machine booted, which no one can set, and one reading that the whole server shares.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicI64;

use pgrx::pg_sys;

/// The time that the machine spent suspended counts.
#[inline]
pub fn micros() -> i64 {
    let mut time = MaybeUninit::uninit();
    // SAFETY: with this clock and a valid pointer the call cannot fail, so it fills `time`.
    let time: libc::timespec = unsafe {
        libc::clock_gettime(libc::CLOCK_BOOTTIME, time.as_mut_ptr());
        time.assume_init()
    };
    time.tv_sec * 1_000_000 + time.tv_nsec / 1000
}

/// The uptime at which the postmaster's process began, rounded down. `None` if `/proc` does not say.
pub fn at_server_start_micros() -> Option<i64> {
    /// The place of `starttime` among the fields that follow the program's name.
    const START_TIME: usize = 19;
    // SAFETY: the variable is set before any backend starts, and `sysconf` has no precondition.
    let (postmaster, ticks_per_second) =
        unsafe { (pg_sys::PostmasterPid, libc::sysconf(libc::_SC_CLK_TCK)) };
    let status = std::fs::read_to_string(format!("/proc/{postmaster}/stat")).ok()?;
    let ticks: i64 = status.rsplit_once(')')?.1.split_whitespace().nth(START_TIME)?.parse().ok()?;
    Some(ticks * 1_000_000 / ticks_per_second)
}

/// `pg_postmaster_start_time()`, in Unix microseconds.
pub fn server_start_unix_micros() -> i64 {
    const POSTGRES_EPOCH_MICROS: i64 = 946_684_800_000_000;
    // SAFETY: the variable is set before any backend starts.
    unsafe { pg_sys::PgStartTime + POSTGRES_EPOCH_MICROS }
}

/// A number in shared memory, which the first backend to ask sets to `initial`. It comes from
/// the slack that the server always allocates, so the library needs no preloading.
pub fn shared_boot_time(initial: i64) -> &'static AtomicI64 {
    /// The place of `AddinShmemInitLock`, a macro that has no binding.
    const ADDIN_SHMEM_INIT_LOCK: usize = 21;
    // SAFETY: the lock keeps others from the memory until it is set, and an abort releases it.
    // The memory is aligned, is never freed, and stays at its address for this process's life.
    unsafe {
        let lock = &raw mut (*pg_sys::MainLWLockArray.add(ADDIN_SHMEM_INIT_LOCK)).lock;
        pg_sys::LWLockAcquire(lock, pg_sys::LWLockMode::LW_EXCLUSIVE);
        let mut found = false;
        let name = c"shardid boot time".as_ptr();
        let shared = pg_sys::ShmemInitStruct(name, size_of::<AtomicI64>(), &mut found).cast();
        if !found {
            std::ptr::write(shared, AtomicI64::new(initial));
        }
        pg_sys::LWLockRelease(lock);
        &*shared
    }
}
