//! Reading a table through one of its indexes, without the executor.

use std::ffi::{CStr, CString};

use pgrx::pg_sys::{self, Oid};
use pgrx::{PgRelation, PgTupleDesc};

use super::datum;
use crate::value::Value;

/// A condition on a `bigint` column of the index, counted from zero.
#[derive(Clone, Copy)]
pub enum Key {
    Equal(usize, i64),
    AtLeast(usize, i64),
    Below(usize, i64),
}

pub struct Reader {
    index: PgRelation,
    table: PgRelation,
    /// The number and type of each column to return.
    columns: Vec<(i32, Oid)>,
}

impl Reader {
    /// `None` unless the table is as expected and the user may read every row of it. SQL must
    /// then decide, and knows what error to give.
    pub fn open(schema: &str, table: &CStr, index: &CStr, columns: &[&str]) -> Option<Self> {
        let schema = CString::new(schema).ok()?;
        // SAFETY: the names outlive the calls, and looking up the schema checks USAGE on it.
        let schema = unsafe { pg_sys::LookupExplicitNamespace(schema.as_ptr(), true) };
        let (table, index) = (open(schema, table)?, open(schema, index)?);
        // SAFETY: both are open, and `rd_index` is null or their row of pg_index.
        let usable = unsafe {
            let select = pg_sys::ACL_SELECT as pg_sys::AclMode;
            let indexes_table =
                |it: &pg_sys::FormData_pg_index| it.indrelid == table.oid() && it.indisvalid;
            index.rd_index.as_ref().is_some_and(indexes_table)
                && (*index.rd_rel).relam == pg_sys::BTREE_AM_OID
                && !(*table.rd_rel).relrowsecurity
                && pg_sys::pg_class_aclcheck(table.oid(), pg_sys::GetUserId(), select)
                    == pg_sys::AclResult::ACLCHECK_OK
        };
        if !usable
            || !table.is_table()
            || !index.tuple_desc().iter().all(|key| key.atttypid == pg_sys::INT8OID)
        {
            return None;
        }
        let columns =
            columns.iter().map(|name| column(&table.tuple_desc(), name)).collect::<Option<_>>()?;
        Some(Self { index, table, columns })
    }

    /// The last `limit` rows in the index's order that meet the keys, which must be in column order.
    pub fn last(&self, keys: &[Key], limit: usize) -> Vec<Vec<Value>> {
        let mut keys: Vec<pg_sys::ScanKeyData> =
            keys.iter().map(|key| self.scan_key(*key)).collect();
        let mut rows = Vec::new();
        // SAFETY: the relations, keys and snapshot outlive the scan, which the resource owner ends
        // after an error. Each tuple is copied, as its descriptor's types, before the next is fetched.
        unsafe {
            let (table, index) = (self.table.as_ptr(), self.index.as_ptr());
            let snapshot = pg_sys::RegisterSnapshot(pg_sys::GetTransactionSnapshot());
            let scan = pg_sys::systable_beginscan_ordered(
                table,
                index,
                snapshot,
                keys.len() as i32,
                keys.as_mut_ptr(),
            );
            while rows.len() < limit {
                let tuple = pg_sys::systable_getnext_ordered(
                    scan,
                    pg_sys::ScanDirection::BackwardScanDirection,
                );
                if tuple.is_null() {
                    break;
                }
                let read = |&(number, oid): &(i32, Oid)| {
                    let mut null = false;
                    let value = pg_sys::SPI_getbinval(tuple, self.table.rd_att, number, &mut null);
                    datum::to_value(value, null, oid)
                };
                rows.push(self.columns.iter().map(read).collect());
            }
            pg_sys::systable_endscan_ordered(scan);
            pg_sys::UnregisterSnapshot(snapshot);
        }
        rows
    }

    fn scan_key(&self, key: Key) -> pg_sys::ScanKeyData {
        let (position, value, strategy, function) = match key {
            Key::Equal(position, value) => {
                (position, value, pg_sys::BTEqualStrategyNumber, pg_sys::F_INT8EQ)
            }
            Key::AtLeast(position, value) => {
                (position, value, pg_sys::BTGreaterEqualStrategyNumber, pg_sys::F_INT8GE)
            }
            Key::Below(position, value) => {
                (position, value, pg_sys::BTLessStrategyNumber, pg_sys::F_INT8LT)
            }
        };
        let mut scan_key = pg_sys::ScanKeyData::default();
        // SAFETY: the index is open, and the position is checked against its number of keys.
        unsafe {
            let definition = self.index.rd_index;
            assert!(position < (*definition).indnkeyatts as usize);
            let number = *(&raw const (*definition).indkey.values).cast::<i16>().add(position);
            pg_sys::ScanKeyInit(
                &mut scan_key,
                number,
                strategy as _,
                function.into(),
                value.into(),
            );
        }
        scan_key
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

fn column(table: &PgTupleDesc, name: &str) -> Option<(i32, Oid)> {
    let named = |column: &&pg_sys::FormData_pg_attribute| {
        column.attname.data.iter().map(|c| *c as u8).take_while(|c| *c != 0).eq(name.bytes())
    };
    table.iter().find(named).map(|column| (column.attnum.into(), column.atttypid))
}
