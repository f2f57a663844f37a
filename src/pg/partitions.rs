//! Two changes to a foreign partition that SQL makes only by reading the bounds of all its
//! siblings, which for thousands of them takes quadratic time. No privilege is checked.

use std::ffi::{c_char, c_int};

use pgrx::PgRelation;
use pgrx::pg_sys::{self, Datum, Oid, SysCacheIdentifier};

use super::locks;

// They have no bindings.
unsafe extern "C-unwind" {
    fn StoreSingleInheritance(child: Oid, parent: Oid, number: i32);
    fn DeleteInheritsTuple(
        child: Oid,
        parent: Oid,
        is_detaching: bool,
        name: *const c_char,
    ) -> bool;
}

/// Gives a partition, with its bound, to another table. The two must have the same columns and
/// key, no row triggers, and no bounds that overlap.
pub fn change_parent(partition: Oid, old: Oid, new: Oid) {
    const TABLES: Oid = pg_sys::RelationRelationId;
    [old, new, partition].into_iter().for_each(locks::queue_for);
    // SAFETY: all three are locked. These are the rows that name a partition's parent, and the
    // invalidations that attaching and detaching send. A null name only shortens an error.
    unsafe {
        let was_child = pg_sys::ffi::pg_guard_ffi_boundary(|| {
            DeleteInheritsTuple(partition, old, false, std::ptr::null())
        });
        assert!(was_child, "the partition has another parent");
        pg_sys::ffi::pg_guard_ffi_boundary(|| StoreSingleInheritance(partition, new, 1));
        pg_sys::changeDependencyFor(TABLES, partition, TABLES, old, new);
        pg_sys::SetRelationHasSubclass(new, true);
        [old, new, partition].into_iter().for_each(|it| pg_sys::CacheInvalidateRelcacheByRelid(it));
        pg_sys::CommandCounterIncrement();
    }
}

/// What `ALTER FOREIGN TABLE ... SET SERVER` would do, if there were one. Both servers must have the same wrapper.
pub fn change_server(table: Oid, server: Oid) {
    const CACHE: c_int = SysCacheIdentifier::FOREIGNTABLEREL as c_int;
    locks::queue_for(table);
    // SAFETY: the table is locked, and the catalog is open while its row is replaced. The row is
    // a copy, whose server is among the columns of fixed width. Any OID can be locked.
    unsafe {
        let (servers, share) = (pg_sys::ForeignServerRelationId, pg_sys::AccessShareLock as c_int);
        pg_sys::LockDatabaseObject(servers, server, 0, share);
        let catalog = PgRelation::with_lock(
            pg_sys::ForeignTableRelationId,
            pg_sys::RowExclusiveLock as c_int,
        );
        let none = Datum::null();
        let row = pg_sys::SearchSysCacheCopy(CACHE, table.into(), none, none, none);
        assert!(!row.is_null(), "the foreign table was dropped meanwhile");
        let fields = pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_foreign_table>(row);
        let old = std::mem::replace(&mut (*fields).ftserver, server);
        pg_sys::CatalogTupleUpdate(catalog.as_ptr(), &raw mut (*row).t_self, row);
        pg_sys::changeDependencyFor(pg_sys::RelationRelationId, table, servers, old, server);
        pg_sys::CacheInvalidateRelcacheByRelid(table);
        pg_sys::CommandCounterIncrement();
    }
}
