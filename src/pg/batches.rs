//! Standing in for a foreign partition's `BEFORE INSERT` trigger, a batch of rows at a time.
//! `postgres_fdw` sends rows one by one to a table that has such a trigger.

use std::ffi::{CStr, c_int};
use std::slice;

use pgrx::pg_sys::{self, ModifyTableState, NodeTag, ResultRelInfo, TupleTableSlot};
use shardid_pg::text;

use super::{new_row, relation};

/// A trigger function in schema `shardid` that replaces a value in the `bigint` columns that its
/// arguments name, and does nothing else.
#[derive(Clone, Copy)]
pub struct Replacing {
    pub function: &'static CStr,
    pub old: i64,
    /// Given the table's name, makes so many new values.
    pub new: fn(&str, usize) -> Vec<i64>,
}

impl Replacing {
    /// Hides the trigger from this statement, if `is_batched` then says that all its rows will pass through `apply`.
    ///
    /// # Safety
    /// The executor is preparing `state` to route rows to `target`.
    pub(super) unsafe fn hide(
        self,
        state: *mut ModifyTableState,
        target: *mut ResultRelInfo,
        is_batched: impl FnOnce() -> bool,
    ) {
        // SAFETY: the caller's promise. The description of the triggers is this statement's own copy.
        unsafe {
            if inserts_from_query(&*state) && self.only_trigger_of(&*target).is_some() {
                let triggers = (*target).ri_TrigDesc;
                (*triggers).trig_insert_before_row = false;
                let is_batched = is_batched();
                (*triggers).trig_insert_before_row = !is_batched;
            }
        }
    }

    /// Does what the trigger would have done to these rows, if it is hidden.
    ///
    /// # Safety
    /// `rows` are `count` full slots, on their way to `target`.
    pub(super) unsafe fn apply(
        self,
        target: *mut ResultRelInfo,
        rows: *mut *mut TupleTableSlot,
        count: c_int,
    ) {
        // SAFETY: the caller's promise. A value is read and written only in a `bigint` column,
        // once the row is taken apart, and that is where `postgres_fdw` reads it.
        unsafe {
            let is_hidden = |_: &_| !(*(*target).ri_TrigDesc).trig_insert_before_row;
            let Some(trigger) = self.only_trigger_of(&*target).filter(is_hidden) else { return };
            let table = (*target).ri_RelationDesc;
            let columns = new_row::bigint_columns(trigger, (*table).rd_att);
            let mut places = Vec::new();
            for &row in slice::from_raw_parts(rows, count as usize) {
                pg_sys::slot_getallattrs(row);
                for index in columns.iter().map(|number| *number as usize - 1) {
                    let place = (*row).tts_values.add(index);
                    if !*(*row).tts_isnull.add(index) && *place == pg_sys::Datum::from(self.old) {
                        places.push(place);
                    }
                }
            }
            if !places.is_empty() {
                let name = text::decode_c((*(*table).rd_rel).relname.data.as_ptr());
                let values = (self.new)(&name, places.len());
                assert_eq!(values.len(), places.len(), "a value for each place");
                places.into_iter().zip(values).for_each(|(place, value)| *place = value.into());
            }
        }
    }

    /// The table's trigger, if it has no other and this one fires for every inserted row.
    ///
    /// # Safety
    /// `target` is in use by the executor.
    unsafe fn only_trigger_of(self, target: &ResultRelInfo) -> Option<&pg_sys::Trigger> {
        const BEFORE_EACH_INSERT: u32 =
            pg_sys::TRIGGER_TYPE_BEFORE | pg_sys::TRIGGER_TYPE_ROW | pg_sys::TRIGGER_TYPE_INSERT;
        // SAFETY: a description has as many triggers as it counts. A function that has a schema has a name.
        unsafe {
            let trigger = &*target.ri_TrigDesc.as_ref().filter(|it| it.numtriggers == 1)?.triggers;
            let is_it = trigger.tgtype as u32 == BEFORE_EACH_INSERT
                && trigger.tgenabled as u8 == pg_sys::TRIGGER_FIRES_ALWAYS
                && trigger.tgqual.is_null()
                && relation::find_schema(c"shardid")
                    == Some(pg_sys::get_func_namespace(trigger.tgfoid))
                && CStr::from_ptr(pg_sys::get_func_name(trigger.tgfoid)) == self.function;
            is_it.then_some(trigger)
        }
    }
}

/// Whether it is an `INSERT ... SELECT` whose rows no statement trigger collects. After `VALUES`,
/// `lastval()` must be the last row's, and `COPY` has already chosen to send one row at a time.
///
/// # Safety
/// `state` is in use by the executor, or by `COPY`.
unsafe fn inserts_from_query(state: &ModifyTableState) -> bool {
    // SAFETY: a plan, if there is one, lasts as long as its state.
    let source = unsafe { state.ps.plan.as_ref().and_then(|plan| plan.lefttree.as_ref()) };
    let is_query = source.is_some_and(|source| match source.type_ {
        NodeTag::T_ValuesScan => false,
        NodeTag::T_Result => !source.lefttree.is_null(),
        _ => true,
    });
    is_query
        && state.operation == pg_sys::CmdType::CMD_INSERT
        && state.mt_transition_capture.is_null()
}
