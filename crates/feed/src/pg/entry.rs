//! Where the server enters by a raw symbol or with a raw call.

/// Exports a procedure that may commit, as `name_wrapper`. `work` is given its `Transactions`.
macro_rules! export_procedure {
    ($name:ident, $work:path) => {
        #[pgrx::pg_extern(sql = false)]
        #[allow(unsafe_code)]
        fn $name(call: pgrx::pg_sys::FunctionCallInfo) {
            // SAFETY: this is the call in progress.
            unsafe { $crate::pg::transaction::Transactions::in_procedure(call, $work) }
        }
    };
}

/// Exports the main function of a background worker, as `name`.
macro_rules! export_worker {
    ($name:ident, $main:path) => {
        #[allow(unsafe_code)]
        #[pgrx::pg_guard]
        #[unsafe(no_mangle)]
        pub extern "C-unwind" fn $name(_argument: pgrx::pg_sys::Datum) {
            $main();
        }
    };
}

pub(crate) use {export_procedure, export_worker};
