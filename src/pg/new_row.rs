//! The row that a `BEFORE INSERT` trigger is given. pgrx's own accessors need names in UTF-8.

use std::ffi::c_int;

use pgrx::prelude::*;
use pgrx::{PgTupleDesc, pg_sys};
use shardid_pg::text;

pub fn table_name(trigger: &PgTrigger) -> String {
    // SAFETY: the table is open while its trigger runs, and a name ends with a NUL.
    unsafe { text::decode_c((*(*trigger.trigger_data().tg_relation).rd_rel).relname.data.as_ptr()) }
}

/// The row, with `new()` in place of `old` in each `bigint` column that the trigger's arguments
/// name. `None` unless the trigger has fired for a row that is being inserted.
pub fn replace<'a>(
    trigger: &'a PgTrigger<'a>,
    old: i64,
    new: impl Fn() -> i64,
) -> Option<PgHeapTuple<'a, AllocatedByPostgres>> {
    let (data, definition) = (trigger.trigger_data(), trigger.trigger());
    if !trigger.event().fired_by_insert() || !trigger.event().fired_for_row() {
        return None;
    }
    // SAFETY: such a trigger has a row of its table, which is open. A column is read and written
    // as a `bigint` only if it is one.
    unsafe {
        let (mut row, columns) = (data.tg_trigtuple, (*data.tg_relation).rd_att);
        for mut column in bigint_columns(definition, columns) {
            let mut is_null = false;
            let datum = pg_sys::SPI_getbinval(row, columns, column, &mut is_null);
            if i64::from_datum(datum, is_null) == Some(old) {
                let mut datum = pg_sys::Datum::from(new());
                row = pg_sys::heap_modify_tuple_by_cols(
                    row,
                    columns,
                    1,
                    &mut column,
                    &mut datum,
                    &mut is_null,
                );
            }
        }
        Some(PgHeapTuple::from_heap_tuple(PgTupleDesc::from_pg_unchecked(columns), row))
    }
}

/// The numbers of the `bigint` columns that the trigger's arguments name.
///
/// # Safety
/// `columns` are those of the trigger's table, which is open.
pub(super) unsafe fn bigint_columns(
    trigger: &pg_sys::Trigger,
    columns: pg_sys::TupleDesc,
) -> Vec<c_int> {
    // SAFETY: a trigger has as many strings as it counts.
    unsafe {
        (0..trigger.tgnargs as usize)
            .map(|argument| pg_sys::SPI_fnumber(columns, *trigger.tgargs.add(argument)))
            .filter(|it| *it > 0 && pg_sys::SPI_gettypeid(columns, *it) == pg_sys::INT8OID)
            .collect()
    }
}
