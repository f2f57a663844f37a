//! Where the server enters by a raw symbol or with a raw call.

use pgrx::prelude::*;

use super::transaction::Transactions;
use crate::{queue, worker};

#[pg_extern(sql = false)]
fn fan_out(call: pg_sys::FunctionCallInfo) {
    // SAFETY: the call is live, and its context is null or a node, whose tag is checked.
    let may_commit = unsafe {
        let context = (*call).context;
        pgrx::is_a(context, pg_sys::NodeTag::T_CallContext)
            && !(*context.cast::<pg_sys::CallContext>()).atomic
    };
    Transactions::in_procedure(may_commit, queue::drain);
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn shardid_feed_launcher(_argument: pg_sys::Datum) {
    worker::launcher_main();
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn shardid_feed_scout(_argument: pg_sys::Datum) {
    worker::scout_main();
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn shardid_feed_worker(_argument: pg_sys::Datum) {
    worker::worker_main();
}
