//! Reading a table as PostgreSQL reads its catalogs: the last committed rows and our own,
//! with no planner, privilege check or transaction snapshot.

use pgrx::heap_tuple::PgHeapTuple;
use pgrx::pg_sys::{self, Oid};
use pgrx::{AllocatedByPostgres, FromDatum, IntoDatum, PgRelation};

use super::relation::Lock;
use super::text::Text;
use super::versions;

pub struct Row<'a>(PgHeapTuple<'a, AllocatedByPostgres>);

impl Row<'_> {
    pub fn text(&self, column: &str) -> Option<String> {
        self.get::<Text>(column).map(String::from)
    }

    /// `T` owns its data, so it outlives the row. Its type is checked against the column's.
    pub fn get<T>(&self, column: &str) -> Option<T>
    where
        T: FromDatum + IntoDatum + for<'a> pgrx::datum::UnboxDatum<As<'a> = T> + 'static,
    {
        self.0
            .get_by_name(column)
            .unwrap_or_else(|error| panic!("cannot read column {column}: {error}"))
    }
}

pub fn all<T>(table: Oid, read: impl FnMut(&Row) -> T) -> Vec<T> {
    scan(table, None, read)
}

/// The row with this primary key, which must be the first column and an `integer`.
pub fn by_key<T>(table: Oid, key: i32, read: impl FnMut(&Row) -> T) -> Option<T> {
    scan(table, Some(key), read).pop()
}

fn scan<T>(table: Oid, key: Option<i32>, mut read: impl FnMut(&Row) -> T) -> Vec<T> {
    // SAFETY: opening takes the lock, and fails if the relation is gone.
    let table = unsafe { PgRelation::with_lock(table, Lock::AccessShare as pg_sys::LOCKMODE) };
    assert!(table.is_table(), "{} is not a table", table.name());
    let mut rows = Vec::new();
    let mut scan_key = pg_sys::ScanKeyData::default();
    // SAFETY: the table stays open and `scan_key` in place until the scan ends; after an error
    // the resource owner ends it. Each tuple is read before the next is fetched. The null
    // snapshot asks for a catalog snapshot, which for a table with no syscache is a new one.
    unsafe {
        let mut index = Oid::INVALID;
        if let Some(key) = key {
            index = versions::primary_key(table.as_ptr());
            let equal = pg_sys::BTEqualStrategyNumber as pg_sys::StrategyNumber;
            pg_sys::ScanKeyInit(&mut scan_key, 1, equal, pg_sys::F_INT4EQ.into(), key.into());
        }
        let use_index = index != Oid::INVALID;
        let snapshot = std::ptr::null_mut();
        let scan = pg_sys::systable_beginscan(
            table.as_ptr(),
            index,
            use_index,
            snapshot,
            key.is_some().into(),
            &mut scan_key,
        );
        loop {
            let tuple = pg_sys::systable_getnext(scan);
            if tuple.is_null() {
                break;
            }
            rows.push(read(&Row(PgHeapTuple::from_heap_tuple(table.tuple_desc(), tuple))));
        }
        pg_sys::systable_endscan(scan);
    }
    rows
}
