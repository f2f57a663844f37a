//! Prepared statements with typed rows.
//!
//! Unlike pgrx's SPI, each execution takes a snapshot of its own, and none takes an XID unless it writes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use pgrx::pg_sys::{self, Datum, Oid};

use crate::row::FromRow;
use crate::value::Value;
use crate::{datum, text};

/// How many plans a cache keeps, and how many statements a link keeps prepared. Each takes
/// 10 to 100 kB in every connection, and making one again some tenths of a millisecond.
pub const MAX_PLANS: usize = 1024;

/// Generic plans, by their SQL.
pub struct PlanCache {
    plans: RefCell<HashMap<String, Rc<Plan>, BuildHasherDefault<DefaultHasher>>>,
    capacity: usize,
}

impl Default for PlanCache {
    fn default() -> Self {
        Self::new()
    }
}

impl PlanCache {
    pub const fn new() -> Self {
        Self::with_capacity(MAX_PLANS)
    }

    pub const fn with_capacity(capacity: usize) -> Self {
        Self { plans: RefCell::new(HashMap::with_hasher(BuildHasherDefault::new())), capacity }
    }

    pub fn query<R: FromRow>(&self, sql: &str, parameters: &[Value]) -> Vec<R> {
        let cached = self.plans.borrow().get(sql).cloned();
        let plan = cached.unwrap_or_else(|| {
            let plan = Rc::new(Plan::new(sql, parameters, pg_sys::CURSOR_OPT_GENERIC_PLAN));
            let mut plans = self.plans.borrow_mut();
            if plans.len() >= self.capacity {
                // The map's order is arbitrary, so this evicts a random quarter.
                plans.extract_if(|_, _| true).take(self.capacity / 4).for_each(drop);
            }
            plans.insert(sql.into(), plan.clone());
            plan
        });
        plan.execute(parameters, Sees::Usual)
    }
}

/// Plans a query for these parameters, and runs it once.
pub fn query<R: FromRow>(sql: &str, parameters: &[Value]) -> Vec<R> {
    Plan::new(sql, parameters, 0).execute(parameters, Sees::Usual)
}

/// Like `query`, but sees every committed row at any isolation, as a foreign key's action does.
pub fn query_as_last_committed<R: FromRow>(sql: &str, parameters: &[Value]) -> Vec<R> {
    Plan::new(sql, parameters, 0).execute(parameters, Sees::LastCommitted)
}

enum Sees {
    Usual,
    LastCommitted,
}

struct Plan {
    kept: pg_sys::SPIPlanPtr,
    types: Vec<Oid>,
}

impl Plan {
    fn new(sql: &str, parameters: &[Value], options: u32) -> Self {
        let sql = text::encode_c(sql);
        let mut types: Vec<Oid> = parameters.iter().map(datum::type_of).collect();
        // SAFETY: both arguments are copied, and a plan that is kept outlives the connection.
        unsafe {
            pg_sys::SPI_connect();
            let count = types.len() as i32;
            let kept =
                pg_sys::SPI_prepare_cursor(sql.as_ptr(), count, types.as_mut_ptr(), options as i32);
            assert_eq!(pg_sys::SPI_keepplan(kept), 0);
            pg_sys::SPI_finish();
            Self { kept, types }
        }
    }

    fn execute<R: FromRow>(&self, parameters: &[Value], sees: Sees) -> Vec<R> {
        assert!(parameters.iter().map(datum::type_of).eq(self.types.iter().copied()));
        // SAFETY: no precondition. What is allocated from here on is freed by SPI_finish.
        unsafe { pg_sys::SPI_connect() };
        let (mut datums, nulls): (Vec<Datum>, Vec<u8>) = (parameters.iter())
            .map(|value| datum::from_value(value).map_or((Datum::null(), b'n'), |it| (it, b' ')))
            .unzip();
        // SAFETY: the parameters are of the plan's types, and the result is copied while connected.
        unsafe {
            let (datums, nulls) = (datums.as_mut_ptr(), nulls.as_ptr().cast());
            let status = match sees {
                Sees::Usual => pg_sys::SPI_execute_plan(self.kept, datums, nulls, false, 0),
                Sees::LastCommitted => {
                    let (latest, none) = (pg_sys::GetLatestSnapshot(), std::ptr::null_mut());
                    pg_sys::SPI_execute_snapshot(
                        self.kept, datums, nulls, latest, none, false, true, 0,
                    )
                }
            };
            assert!(status > 0, "SPI failed with {status}");
            let rows = pg_sys::SPI_tuptable.as_ref().map_or_else(Vec::new, |table| rows_of(table));
            pg_sys::SPI_finish();
            rows
        }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the plan was kept, and whoever executes it holds a reference. After an error,
        // the executor's own reference to the cached plan keeps that until the abort.
        unsafe { pg_sys::SPI_freeplan(self.kept) };
    }
}

/// # Safety
/// `table` is the result of a connection that is still open.
unsafe fn rows_of<R: FromRow>(table: &pg_sys::SPITupleTable) -> Vec<R> {
    // SAFETY: the caller's promise. Rows and columns are within their counts, and each datum
    // is read as the type that the descriptor gives it.
    unsafe {
        let columns = 1..=(*table.tupdesc).natts;
        let types: Vec<Oid> =
            columns.map(|column| pg_sys::SPI_gettypeid(table.tupdesc, column)).collect();
        let (mut datums, mut nulls) = (vec![Datum::null(); types.len()], vec![false; types.len()]);
        let read = |row: usize| {
            let tuple = *table.vals.add(row);
            pg_sys::heap_deform_tuple(
                tuple,
                table.tupdesc,
                datums.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
            let values = types.iter().zip(&datums).zip(&nulls);
            R::read(values.map(|((oid, it), null)| datum::to_value(*it, *null, *oid)).collect())
        };
        (0..table.numvals as usize).map(read).collect()
    }
}
