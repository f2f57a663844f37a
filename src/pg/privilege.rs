//! What a caller may do, and one write that needs no privilege.

use pgrx::PgRelation;
use pgrx::datum::DatumWithOid;
use pgrx::pg_sys::{self, Oid};
use shardid_pg::text;

use super::relation::Lock;

pub fn may_use(role: Oid, sequence: Oid) -> bool {
    // SAFETY: an unknown relation is an error.
    unsafe {
        pg_sys::pg_class_aclcheck(sequence, role, pg_sys::ACL_USAGE as pg_sys::AclMode)
            == pg_sys::AclResult::ACLCHECK_OK
    }
}

/// Runs `work` while no other backend does so for this `table` and `key`.
pub fn taking_turns<T>(table: Oid, key: Oid, work: impl FnOnce() -> T) -> T {
    let mode = Lock::Exclusive as pg_sys::LOCKMODE;
    // SAFETY: any pair of OIDs can be locked. After an error, the abort releases the lock.
    unsafe { pg_sys::LockDatabaseObject(table, key, 0, mode) };
    let result = work();
    // SAFETY: the same resource owner took this lock just above.
    unsafe { pg_sys::UnlockDatabaseObject(table, key, 0, mode) };
    result
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnRollback {
    Discard,
    /// The row is written frozen, so everyone sees it at once, whatever becomes of the transaction.
    Keep,
}

/// Adds a row to a heap that has no index, with no privilege check, constraint or trigger.
pub fn append<const N: usize>(table: Oid, row: [DatumWithOid; N], on_rollback: OnRollback) {
    // SAFETY: opening takes the lock, and fails if the relation is gone.
    let table = unsafe { PgRelation::with_lock(table, Lock::RowExclusive as pg_sys::LOCKMODE) };
    // SAFETY: an open relation has its pg_class row.
    let class = unsafe { &*table.rd_rel };
    let declared: Vec<Oid> = table.tuple_desc().iter().map(|it| it.atttypid).collect();
    // SAFETY: any two OIDs can be compared.
    let is_stored_as = |(column, value): (&Oid, &DatumWithOid)| unsafe {
        pg_sys::IsBinaryCoercible(*column, value.oid())
    };
    assert!(
        class.relam == pg_sys::HEAP_TABLE_AM_OID
            && !class.relhasindex
            && declared.len() == N
            && declared.iter().zip(&row).all(is_stored_as),
        "table {} has been altered",
        table.name()
    );
    let mut values =
        row.each_ref().map(|it| it.datum().expect("no column is null").sans_lifetime());
    let options = if on_rollback == OnRollback::Keep { pg_sys::TABLE_INSERT_FROZEN } else { 0 };
    // SAFETY: the table is a locked heap with no index to maintain, and there is a value of the
    // right type for each column. A frozen tuple's xmin is never looked up, and its flag is in
    // the WAL record. The rows are far too short to be toasted.
    unsafe {
        let tuple =
            pg_sys::heap_form_tuple(table.rd_att, values.as_mut_ptr(), [false; N].as_mut_ptr());
        let command = pg_sys::GetCurrentCommandId(true);
        pg_sys::heap_insert(table.as_ptr(), tuple, command, options as _, std::ptr::null_mut());
        pg_sys::CommandCounterIncrement();
    }
}

/// What to call a relation in an error, even if it does not exist.
pub fn relation_name(relation: Oid) -> String {
    // SAFETY: the result is a string, or null for an unknown relation.
    unsafe {
        match pg_sys::get_rel_name(relation) {
            name if name.is_null() => format!("relation {}", relation.to_u32()),
            name => format!("\"{}\"", text::decode_c(name)),
        }
    }
}
