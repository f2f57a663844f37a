//! Running SQL on plans that are made once and kept.
//!
//! pgrx's own SPI takes a new snapshot only in a transaction that has an XID. Delivery needs
//! one for every statement, and reading must work without an XID.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use pgrx::pg_sys::{self, Datum, Oid};

use super::datum::{self, type_of};
use crate::value::{Row, Value};

/// Each statement has a plan for each shard. This bounds their memory at some tens of megabytes.
pub const MAX_PLANS: usize = 2048;

/// The address of a template, and what fills its blanks.
type Key = (*const str, String);

thread_local! {
    // Never dropped: at exit, the server's memory has gone first.
    static PLANS: ManuallyDrop<RefCell<HashMap<Key, Rc<Plan>>>> = ManuallyDrop::default();
}

struct Plan {
    kept: pg_sys::SPIPlanPtr,
    types: Vec<Oid>,
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the plan was kept, and whoever executes it holds a reference.
        unsafe { pg_sys::SPI_freeplan(self.kept) };
    }
}

pub fn query(sql: &'static str, parameters: &[Value]) -> Vec<Row> {
    query_with(sql, &[], parameters)
}

/// Runs a template after replacing each of its blanks, such as `{shard}`, with a piece of SQL.
pub fn query_with(
    template: &'static str,
    blanks: &[(&str, &str)],
    parameters: &[Value],
) -> Vec<Row> {
    // SAFETY: no precondition. What is allocated from here on is freed by SPI_finish.
    unsafe { pg_sys::SPI_connect() };
    let plan = plan(template, blanks, parameters);
    assert!(parameters.iter().map(type_of).eq(plan.types.iter().copied()));
    let (mut datums, nulls): (Vec<Datum>, Vec<u8>) = parameters
        .iter()
        .map(|value| datum::from_value(value).map_or((Datum::null(), b'n'), |datum| (datum, b' ')))
        .unzip();
    // SAFETY: the parameters are of the plan's types, and the result is copied while connected.
    unsafe {
        let status = pg_sys::SPI_execute_plan(
            plan.kept,
            datums.as_mut_ptr(),
            nulls.as_ptr().cast(),
            false,
            0,
        );
        assert!(status > 0, "SPI failed with {status}");
        let rows = pg_sys::SPI_tuptable.as_ref().map_or_else(Vec::new, |table| rows_of(table));
        pg_sys::SPI_finish();
        rows
    }
}

fn plan(template: &'static str, blanks: &[(&str, &str)], parameters: &[Value]) -> Rc<Plan> {
    let key: Key = (template, blanks.iter().map(|(_, piece)| *piece).collect());
    if let Some(plan) = PLANS.with(|plans| plans.borrow().get(&key).cloned()) {
        return plan;
    }
    let sql =
        blanks.iter().fold(template.to_owned(), |sql, (blank, piece)| sql.replace(blank, piece));
    let sql = CString::new(sql).expect("SQL has no NUL");
    let mut types: Vec<Oid> = parameters.iter().map(type_of).collect();
    // SAFETY: `query_with` is connected, and both arguments are copied.
    let kept = unsafe {
        let generic = pg_sys::CURSOR_OPT_GENERIC_PLAN as i32;
        let plan = pg_sys::SPI_prepare_cursor(
            sql.as_ptr(),
            types.len() as i32,
            types.as_mut_ptr(),
            generic,
        );
        assert_eq!(pg_sys::SPI_keepplan(plan), 0);
        plan
    };
    let plan = Rc::new(Plan { kept, types });
    PLANS.with(|plans| {
        let mut plans = plans.borrow_mut();
        if plans.len() >= MAX_PLANS {
            // The map's order is arbitrary, so this evicts a random quarter.
            plans.extract_if(|_, _| true).take(MAX_PLANS / 4).for_each(drop);
        }
        plans.insert(key, plan.clone());
    });
    plan
}

/// # Safety
/// `table` is the result of a connection that is still open.
unsafe fn rows_of(table: &pg_sys::SPITupleTable) -> Vec<Row> {
    // SAFETY: the caller's promise. Rows and columns are within their counts, and each datum
    // is read as the type that the descriptor gives it.
    unsafe {
        let columns = 1..=(*table.tupdesc).natts;
        let types: Vec<Oid> =
            columns.map(|column| pg_sys::SPI_gettypeid(table.tupdesc, column)).collect();
        let (mut datums, mut nulls) = (vec![Datum::null(); types.len()], vec![false; types.len()]);
        let read = |row: usize| {
            pg_sys::heap_deform_tuple(
                *table.vals.add(row),
                table.tupdesc,
                datums.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
            let values = types.iter().zip(&datums).zip(&nulls);
            Row::new(
                values.map(|((oid, value), null)| datum::to_value(*value, *null, *oid)).collect(),
            )
        };
        (0..table.numvals as usize).map(read).collect()
    }
}
