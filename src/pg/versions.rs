//! What differs between the major versions.

use pgrx::pg_sys;

#[cfg(any(feature = "pg14", feature = "pg15"))]
mod storage {
    use pgrx::pg_sys::{RelationData, SubTransactionId};

    pub type File = pgrx::pg_sys::RelFileNode;

    pub fn file_of(relation: &RelationData) -> File {
        relation.rd_node
    }

    pub fn same_file(a: File, b: File) -> bool {
        (a.spcNode, a.dbNode, a.relNode) == (b.spcNode, b.dbNode, b.relNode)
    }

    pub fn rewritten_in(relation: &RelationData) -> SubTransactionId {
        relation.rd_firstRelfilenodeSubid
    }
}

#[cfg(not(any(feature = "pg14", feature = "pg15")))]
mod storage {
    use pgrx::pg_sys::{RelationData, SubTransactionId};

    pub type File = pgrx::pg_sys::RelFileLocator;

    pub fn file_of(relation: &RelationData) -> File {
        relation.rd_locator
    }

    pub fn same_file(a: File, b: File) -> bool {
        (a.spcOid, a.dbOid, a.relNumber) == (b.spcOid, b.dbOid, b.relNumber)
    }

    pub fn rewritten_in(relation: &RelationData) -> SubTransactionId {
        relation.rd_firstRelfilelocatorSubid
    }
}

pub use storage::*;

/// # Safety
/// The server is not in recovery.
pub unsafe fn flushed_lsn() -> pg_sys::XLogRecPtr {
    // SAFETY: the caller's promise; the timeline is an optional result.
    unsafe {
        pg_sys::GetFlushRecPtr(
            #[cfg(not(feature = "pg14"))]
            std::ptr::null_mut(),
        )
    }
}

/// # Safety
/// `table` is open.
pub unsafe fn primary_key(table: pg_sys::Relation) -> pg_sys::Oid {
    // SAFETY: the caller's promise.
    unsafe {
        pg_sys::RelationGetPrimaryKeyIndex(
            table,
            #[cfg(feature = "pg18")]
            false,
        )
    }
}
