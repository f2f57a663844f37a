//! Reading a table as PostgreSQL reads its catalogs: the last committed rows and our own,
//! with no planner, privilege check or transaction snapshot.

use std::num::NonZeroUsize;

use pgrx::PgSqlErrorCode::ERRCODE_PROGRAM_LIMIT_EXCEEDED;
use pgrx::datum::UnboxDatum;
use pgrx::heap_tuple::PgHeapTuple;
use pgrx::pg_sys::{self, Oid};
use pgrx::{AllocatedByPostgres, FromDatum, IntoDatum, PgRelation};
use shardid_core::id::Shard;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::text::Text;

use super::relation::Lock;
use super::versions;

/// The most that one scan copies. Unlike `palloc`, Rust's allocator ends the process when it fails.
const MAX_MEGABYTES: usize = 128;

/// A value that is missing or does not parse is an error.
pub struct Row<'a> {
    tuple: PgHeapTuple<'a, AllocatedByPostgres>,
    table: &'a str,
}

/// A type that owns its data, so that it outlives the row.
pub trait Owned: FromDatum + IntoDatum + for<'a> UnboxDatum<As<'a> = Self> + 'static {}

impl<T: FromDatum + IntoDatum + for<'a> UnboxDatum<As<'a> = T> + 'static> Owned for T {}

impl Row<'_> {
    /// `T` is checked against the column's type.
    pub fn nullable<T: Owned>(&self, column: &str) -> Option<T> {
        let value = self.tuple.get_by_name(column);
        value.unwrap_or_else(|error| self.invalid(&format!("Column {column}: {error}.")))
    }

    pub fn get<T: Owned>(&self, column: &str) -> T {
        self.nullable(column).unwrap_or_else(|| self.invalid(&format!("Its {column} is null.")))
    }

    pub fn nullable_text(&self, column: &str) -> Option<String> {
        self.nullable::<Text>(column).map(String::from)
    }

    pub fn text(&self, column: &str) -> String {
        self.get::<Text>(column).into()
    }

    pub fn parsed<T>(&self, column: &str, parse: impl FnOnce(&str) -> Option<T>) -> T {
        let text = self.text(column);
        parse(&text).unwrap_or_else(|| self.invalid(&format!("Its {column} is \"{text}\".")))
    }

    pub fn shard(&self, column: &str) -> Shard {
        let number: i32 = self.get(column);
        Shard::new(number.into())
            .unwrap_or_else(|| self.invalid(&format!("Its {column} is {number}.")))
    }

    pub fn invalid(&self, detail: &str) -> ! {
        Error::new(WRONG_STATE, format!("a row of shardid.{} is not valid", self.table))
            .detail(detail)
            .hint("Undo the change that was made to the table by hand.")
            .raise()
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
    let (mut rows, mut bytes) = (Vec::new(), 0);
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
            pgrx::check_for_interrupts!();
            bytes += size_of::<T>() + expanded_size(&table, tuple);
            if bytes > MAX_MEGABYTES << 20 {
                let message =
                    format!("shardid.{} holds more than {MAX_MEGABYTES} MB", table.name());
                Error::new(ERRCODE_PROGRAM_LIMIT_EXCEEDED, message)
                    .hint("Delete or shorten its largest rows.")
                    .raise();
            }
            let tuple = PgHeapTuple::from_heap_tuple(table.tuple_desc(), tuple);
            rows.push(read(&Row { tuple, table: table.name() }));
        }
        pg_sys::systable_endscan(scan);
    }
    rows
}

/// The size of a row's values of variable length, found without fetching or decompressing them.
///
/// # Safety
/// `tuple` is a row of `table`.
unsafe fn expanded_size(table: &PgRelation, tuple: pg_sys::HeapTuple) -> usize {
    let columns = table.tuple_desc();
    let varying = columns.iter().filter(|it| it.attlen == -1 && !it.attisdropped);
    // SAFETY: the caller's promise, and each value is of variable length.
    let size = |number| unsafe {
        pgrx::heap_getattr_raw(tuple, number, table.rd_att)
            .map(|it| pg_sys::toast_raw_datum_size(it))
    };
    varying.filter_map(|it| NonZeroUsize::new(it.attnum as usize)).filter_map(size).sum()
}
