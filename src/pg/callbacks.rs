//! What the server tells this library of.

use std::ffi::c_void;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, XactEvent};

use super::{invalidation, page, transaction};

pub fn register_callbacks() {
    invalidation::register();
    // SAFETY: the callback is guarded, and a library is never unloaded.
    unsafe { pg_sys::RegisterXactCallback(Some(on_transaction_event), std::ptr::null_mut()) }
}

#[pg_guard]
extern "C-unwind" fn on_transaction_event(event: XactEvent::Type, _argument: *mut c_void) {
    match event {
        // PREPARE needs no help: it always flushes a later record, and waits for standbys.
        XactEvent::XACT_EVENT_PRE_COMMIT => transaction::make_commit_durable(),
        XactEvent::XACT_EVENT_COMMIT
        | XactEvent::XACT_EVENT_PREPARE
        | XactEvent::XACT_EVENT_ABORT => {
            page::unpin();
            transaction::end();
        }
        _ => {}
    }
}
