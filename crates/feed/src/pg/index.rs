//! Reading a table through one of its indexes, without the executor.
//!
//! This unsafe code stays only while it makes a page at least a fifth faster. On the benchmark's
//! graph, with 16 shards and PostgreSQL 15, the first page of `timeline` is 1.49 times as fast with
//! it as through SPI's kept plans, and that of `ranked` 1.05 times. Those are medians of a release
//! build in which `shortcuts` was turned on and off in alternate rounds.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Oid, ScanDirection};
use pgrx::{PgRelation, PgTupleDesc};
use shardid_pg::datum;
use shardid_pg::value::Value;

/// A condition on a column of the index, counted from one.
#[derive(Clone, Copy)]
pub enum Key {
    Equal(i16, i64),
    AtLeast(i16, i64),
    Below(i16, i64),
    /// On a `timestamptz`: it is more than this many seconds before the statement began.
    OlderThan(i16, i64),
}

/// An open scan with a snapshot of its own, for any number of lookups by `KEYS` conditions.
pub struct Reader<const KEYS: usize> {
    scan: pg_sys::IndexScanDesc,
    slot: *mut pg_sys::TupleTableSlot,
    /// The position and type of each column to return.
    columns: Vec<(usize, Oid)>,
    index: PgRelation,
    _table: PgRelation,
}

impl<const KEYS: usize> Reader<KEYS> {
    /// `None` unless the table is as expected and the user may read every row of it. SQL must
    /// then decide, and knows what error to give.
    pub fn open(schema: &str, table: &CStr, index: &CStr, columns: &[&str]) -> Option<Self> {
        if has_citus() {
            return None;
        }
        let schema = CString::new(schema).ok()?;
        // SAFETY: the name outlives the call, which checks USAGE on the schema.
        let schema = unsafe { pg_sys::LookupExplicitNamespace(schema.as_ptr(), true) };
        let (table, index) = (open(schema, table)?, open(schema, index)?);
        if !is_readable(&table) || !is_btree_of_integers(&index, &table) {
            return None;
        }
        let columns =
            columns.iter().map(|name| column(&table.tuple_desc(), name)).collect::<Option<_>>()?;
        // SAFETY: the reader keeps both relations open, and the snapshot registered.
        let (scan, slot) = unsafe {
            let scan = pg_sys::index_beginscan(
                table.as_ptr(),
                index.as_ptr(),
                pg_sys::RegisterSnapshot(pg_sys::GetTransactionSnapshot()),
                #[cfg(feature = "pg18")]
                null_mut(),
                KEYS as i32,
                0,
            );
            (scan, pg_sys::table_slot_create(table.as_ptr(), null_mut()))
        };
        Some(Self { scan, slot, columns, index, _table: table })
    }

    /// The last `limit` rows in the index's order that meet the keys, which go in column order.
    pub fn last(&mut self, keys: [Key; KEYS], limit: usize) -> Vec<Vec<Value>> {
        let mut keys = keys.map(|key| self.scan_key(key));
        let mut rows = Vec::new();
        // SAFETY: the scan was begun for this many keys. Each row is wholly deformed, and its
        // columns are copied, as its descriptor's types, before the next is fetched.
        unsafe {
            let Self { scan, slot, .. } = *self;
            pg_sys::index_rescan(scan, keys.as_mut_ptr(), KEYS as i32, null_mut(), 0);
            while rows.len() < limit
                && pg_sys::index_getnext_slot(scan, ScanDirection::BackwardScanDirection, slot)
            {
                pg_sys::slot_getsomeattrs_int(slot, (*(*slot).tts_tupleDescriptor).natts);
                let (values, nulls) = ((*slot).tts_values, (*slot).tts_isnull);
                let read = |&(at, oid)| datum::to_value(*values.add(at), *nulls.add(at), oid);
                rows.push(self.columns.iter().map(read).collect());
            }
        }
        rows
    }

    fn scan_key(&self, key: Key) -> pg_sys::ScanKeyData {
        use pg_sys::{BTEqualStrategyNumber, BTGreaterEqualStrategyNumber, BTLessStrategyNumber};
        let (column, value, strategy, test) = match key {
            Key::Equal(column, value) => (column, value, BTEqualStrategyNumber, pg_sys::F_INT8EQ),
            Key::Below(column, value) => (column, value, BTLessStrategyNumber, pg_sys::F_INT8LT),
            Key::AtLeast(column, value) => {
                (column, value, BTGreaterEqualStrategyNumber, pg_sys::F_INT8GE)
            }
            Key::OlderThan(column, seconds) => {
                // SAFETY: no precondition.
                let now = unsafe { pg_sys::GetCurrentStatementStartTimestamp() };
                (column, now - seconds * 1_000_000, BTLessStrategyNumber, pg_sys::F_TIMESTAMPTZ_LT)
            }
        };
        let mut scan_key = pg_sys::ScanKeyData::default();
        // SAFETY: the index is open, and the column is checked against its number of keys.
        unsafe {
            assert!((1..=(*self.index.rd_index).indnkeyatts).contains(&column));
            pg_sys::ScanKeyInit(&mut scan_key, column, strategy as _, test.into(), value.into());
        }
        scan_key
    }
}

impl<const KEYS: usize> Drop for Reader<KEYS> {
    fn drop(&mut self) {
        // After an error the scan is in no known state, and the abort releases what it holds.
        if !std::thread::panicking() {
            // SAFETY: `open` made all three, and the relations are closed only after this.
            unsafe {
                let snapshot = (*self.scan).xs_snapshot;
                pg_sys::ExecDropSingleTupleTableSlot(self.slot);
                pg_sys::index_endscan(self.scan);
                pg_sys::UnregisterSnapshot(snapshot);
            }
        }
    }
}

/// There, a table may be an empty stand-in for one on a worker, and only the planner knows.
fn has_citus() -> bool {
    let catalog = Oid::from_u32(pg_sys::PG_CATALOG_NAMESPACE);
    // SAFETY: the name outlives the call.
    unsafe { pg_sys::get_relname_relid(c"pg_dist_partition".as_ptr(), catalog) != Oid::INVALID }
}

fn is_readable(table: &PgRelation) -> bool {
    // SAFETY: the relation is open.
    unsafe {
        let select = pg_sys::ACL_SELECT as pg_sys::AclMode;
        table.is_table()
            && !(*table.rd_rel).relrowsecurity
            && pg_sys::pg_class_aclcheck(table.oid(), pg_sys::GetUserId(), select)
                == pg_sys::AclResult::ACLCHECK_OK
    }
}

fn is_btree_of_integers(index: &PgRelation, table: &PgRelation) -> bool {
    const INTEGERS: [Oid; 2] = [pg_sys::INT8OID, pg_sys::TIMESTAMPTZOID];
    // SAFETY: the relation is open, and `rd_index` is null or its row of pg_index.
    unsafe {
        index.rd_index.as_ref().is_some_and(|it| it.indrelid == table.oid() && it.indisvalid)
            && (*index.rd_rel).relam == pg_sys::BTREE_AM_OID
            && index.tuple_desc().iter().all(|key| INTEGERS.contains(&key.atttypid))
    }
}

/// Locks it until it is closed.
fn open(schema: Oid, name: &CStr) -> Option<PgRelation> {
    let lock = pg_sys::AccessShareLock as pg_sys::LOCKMODE;
    // SAFETY: the name outlives the call. Opening takes the lock, and fails if the relation is gone.
    unsafe {
        let oid = pg_sys::get_relname_relid(name.as_ptr(), schema);
        (oid != Oid::INVALID).then(|| PgRelation::with_lock(oid, lock))
    }
}

fn column(table: &PgTupleDesc, name: &str) -> Option<(usize, Oid)> {
    let named = |(_, column): &(usize, &pg_sys::FormData_pg_attribute)| {
        column.attname.data.iter().map(|c| *c as u8).take_while(|c| *c != 0).eq(name.bytes())
    };
    table.iter().enumerate().find(named).map(|(position, column)| (position, column.atttypid))
}
