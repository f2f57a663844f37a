//! Returning one row from a function with `OUT` parameters.

use pgrx::callconv::{BoxRet, FcInfo};
use pgrx::datum::{Datum, DatumWithOid};
use pgrx::{PgMemoryContexts, PgTupleDesc, pg_sys};

const MAX_COLUMNS: usize = 8;

/// The columns of a result, checked against the function's declaration.
pub struct Record {
    columns: usize,
    values: [pg_sys::Datum; MAX_COLUMNS],
    nulls: [bool; MAX_COLUMNS],
    types: [pg_sys::Oid; MAX_COLUMNS],
}

impl Record {
    #[inline]
    pub fn new<const N: usize>(columns: [DatumWithOid; N]) -> Self {
        const { assert!(N <= MAX_COLUMNS) };
        let mut record = Self {
            columns: N,
            values: [pg_sys::Datum::null(); MAX_COLUMNS],
            nulls: [true; MAX_COLUMNS],
            types: [pg_sys::Oid::INVALID; MAX_COLUMNS],
        };
        for (index, column) in columns.iter().enumerate() {
            record.types[index] = column.oid();
            if let Some(value) = column.datum() {
                record.values[index] = value.sans_lifetime();
                record.nulls[index] = false;
            }
        }
        record
    }

    /// Describes the result, in memory that lasts as long as the call site.
    ///
    /// # Safety
    /// `call` is the call in progress.
    #[cold]
    unsafe fn describe(&self, call: pg_sys::FunctionCallInfo) -> pg_sys::TupleDesc {
        let mut description = std::ptr::null_mut();
        // SAFETY: the caller's promise. A description is returned only for a composite result.
        unsafe {
            PgMemoryContexts::For((*(*call).flinfo).fn_mcxt).switch_to(|_| {
                pg_sys::get_call_result_type(call, std::ptr::null_mut(), &mut description);
                assert!(!description.is_null(), "the function is not declared to return a row");
                let declared = PgTupleDesc::from_pg_unchecked(description);
                let types = declared.iter().map(|column| column.atttypid);
                assert!(
                    types.eq(self.types[..self.columns].iter().copied()),
                    "the function is declared with other columns"
                );
                pg_sys::BlessTupleDesc(description)
            })
        }
    }
}

pgrx::impl_sql_translatable!(Record, "record");

// SAFETY: the result is a tuple of the declared row type, in the caller's memory context.
unsafe impl BoxRet for Record {
    unsafe fn box_into<'fcx>(mut self, fcinfo: &mut FcInfo<'fcx>) -> Datum<'fcx> {
        // SAFETY: a function that returns no set has `fn_extra` to itself, and `describe`
        // has checked that the arrays hold a value of the right type for each column.
        unsafe {
            let call = fcinfo.as_mut_ptr();
            let function = (*call).flinfo;
            if (*function).fn_extra.is_null() {
                (*function).fn_extra = self.describe(call).cast();
            }
            let tuple = pg_sys::heap_form_tuple(
                (*function).fn_extra.cast(),
                self.values.as_mut_ptr(),
                self.nulls.as_mut_ptr(),
            );
            fcinfo.return_raw_datum(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data))
        }
    }
}
