//! A lock that lasts for a whole call of a procedure, across its commits.
//!
//! It is a session's lock, as `VACUUM` takes, so unlike an advisory one it goes with any error, and
//! only those who may call the functions that take it can hold it.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Once;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, XactEvent};
use shardid_pg::BackendLocal;

/// `pg_locks` shows it on class `pg_extension`, with this `objsubid`. PostgreSQL's own locks there have 0.
pub const SUB_ID: u16 = 0x5348;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Mode {
    Shared = pg_sys::ShareLock,
    Exclusive = pg_sys::ExclusiveLock,
}

static HELD: BackendLocal<Cell<Option<Mode>>> = BackendLocal::new(Cell::new(None));

pub fn take_if_free(mode: Mode) -> bool {
    static REGISTRATION: Once = Once::new();
    // SAFETY: the callback is guarded, and a library is never unloaded.
    REGISTRATION.call_once(|| unsafe {
        pg_sys::RegisterXactCallback(Some(on_transaction_event), std::ptr::null_mut());
    });
    if HELD.get().is_some_and(|held| held == mode || held == Mode::Exclusive) {
        return true;
    }
    // Two that each kept a shared lock from an earlier call would wait for each other.
    release();
    // SAFETY: the tag is copied.
    let result = unsafe { pg_sys::LockAcquire(&tag(), mode as pg_sys::LOCKMODE, true, true) };
    HELD.set((result != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL).then_some(mode));
    HELD.get().is_some()
}

fn release() {
    if let Some(mode) = HELD.take() {
        // SAFETY: the session holds this lock.
        unsafe { pg_sys::LockRelease(&tag(), mode as pg_sys::LOCKMODE, true) };
    }
}

fn tag() -> pg_sys::LOCKTAG {
    pg_sys::LOCKTAG {
        // SAFETY: a variable is read.
        locktag_field1: unsafe { pg_sys::MyDatabaseId }.to_u32(),
        locktag_field2: pg_sys::ExtensionRelationId.to_u32(),
        locktag_field3: 0,
        locktag_field4: SUB_ID,
        locktag_type: pg_sys::LockTagType::LOCKTAG_OBJECT as u8,
        locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
    }
}

#[pg_guard]
extern "C-unwind" fn on_transaction_event(event: XactEvent::Type, _argument: *mut c_void) {
    match event {
        // SAFETY: no precondition. It is true only while a procedure commits in mid-call.
        XactEvent::XACT_EVENT_COMMIT if unsafe { pg_sys::SPI_inside_nonatomic_context() } => {}
        XactEvent::XACT_EVENT_COMMIT
        | XactEvent::XACT_EVENT_PRE_PREPARE
        | XactEvent::XACT_EVENT_ABORT => release(),
        _ => {}
    }
}
