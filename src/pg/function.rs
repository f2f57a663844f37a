//! A function as a carrier of data: its last committed source, and its lock.

use std::ffi::c_int;

use pgrx::FromDatum;
use pgrx::pg_sys::{self, Oid, SysCacheIdentifier};
use shardid_pg::text::Text;

use super::relation::Lock;
use super::transaction;

/// `None` if the function is gone.
pub fn source(function: Oid) -> Option<String> {
    const CACHE: c_int = SysCacheIdentifier::PROCOID as c_int;
    // SAFETY: the row is read while we hold it, and its `prosrc` is a `text`, which is copied.
    unsafe {
        let row = pg_sys::SearchSysCache1(CACHE, function.into());
        if row.is_null() {
            return None;
        }
        let mut is_null = false;
        let datum =
            pg_sys::SysCacheGetAttr(CACHE, row, pg_sys::Anum_pg_proc_prosrc as i16, &mut is_null);
        let source = Text::from_datum(datum, is_null);
        pg_sys::ReleaseSysCache(row);
        source.map(String::from)
    }
}

/// Whether this transaction has created or changed it.
pub fn is_uncommitted(function: Oid) -> bool {
    // SAFETY: the row's header is read while we hold it.
    unsafe {
        let row = pg_sys::SearchSysCache1(SysCacheIdentifier::PROCOID as c_int, function.into());
        if row.is_null() {
            return false;
        }
        let writer = (*(*row).t_data).t_choice.t_heap.t_xmin;
        pg_sys::ReleaseSysCache(row);
        pg_sys::TransactionIdIsCurrentTransactionId(writer)
    }
}

/// Keeps out `ALTER FUNCTION ... OWNER` until the transaction ends, and catches up with invalidations.
pub fn lock(function: Oid) {
    let mode = Lock::AccessShare as pg_sys::LOCKMODE;
    // SAFETY: any OID can be locked.
    transaction::owned_by_top(|| unsafe {
        pg_sys::LockDatabaseObject(pg_sys::ProcedureRelationId, function, 0, mode)
    });
}
