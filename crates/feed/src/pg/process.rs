//! This process: who it is, its signals and its waiting.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::time::Duration;

use pgrx::pg_sys::{self, Oid};

// Declared again because a signal handler must not pass through pgrx's guard.
unsafe extern "C" {
    fn die(signal: c_int);
    fn SignalHandlerForConfigReload(signal: c_int);
    static mut ConfigReloadPending: c_int;
}

pub fn is_preloading() -> bool {
    // SAFETY: a flag is read.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}

pub fn database() -> Oid {
    // SAFETY: a variable is read.
    unsafe { pg_sys::MyDatabaseId }
}

/// Makes a background worker stop at its next check for interrupts, as a backend does.
pub fn handle_signals() {
    // SAFETY: both handlers are the server's own, and only set flags and the latch.
    unsafe {
        libc::signal(libc::SIGTERM, die as *const () as libc::sighandler_t);
        libc::signal(libc::SIGHUP, SignalHandlerForConfigReload as *const () as libc::sighandler_t);
        pg_sys::BackgroundWorkerUnblockSignals();
    }
}

/// For a background worker, between transactions.
pub fn reload_settings_if_asked() {
    // SAFETY: the flag is a volatile sig_atomic_t, and is treated as one.
    unsafe {
        if (&raw const ConfigReloadPending).read_volatile() != 0 {
            (&raw mut ConfigReloadPending).write_volatile(0);
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
    }
}

/// Ends early on a signal, and honours a cancel.
pub fn sleep(duration: Duration) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: the latch is this process's own.
    unsafe {
        let milliseconds = duration.as_millis() as _;
        pg_sys::WaitLatch(
            pg_sys::MyLatch,
            events as c_int,
            milliseconds,
            pg_sys::PG_WAIT_EXTENSION,
        );
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
    pgrx::check_for_interrupts!();
}

/// The databases that take connections, but for templates. It reads the catalog directly, since
/// a process that is connected to no database cannot run SQL. Needs a transaction.
pub fn databases() -> Vec<Oid> {
    let lock = pg_sys::AccessShareLock as c_int;
    let mut databases = Vec::new();
    // SAFETY: the catalog is shared and open during the scan, and its rows begin with this struct.
    unsafe {
        let catalog = pg_sys::table_open(pg_sys::DatabaseRelationId, lock);
        let scan =
            pg_sys::systable_beginscan(catalog, Oid::INVALID, false, null_mut(), 0, null_mut());
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            let database = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_database>(tuple);
            if database.datallowconn && !database.datistemplate {
                databases.push(database.oid);
            }
        }
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(catalog, lock);
    }
    databases
}
