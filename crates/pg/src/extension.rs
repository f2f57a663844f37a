//! Extension `shardid` as this database has it. If its owner is no superuser, all that its tables
//! say is that role's word, so nothing may act on it with more rights than that role has.

use pgrx::PgRelation;
use pgrx::pg_sys::{self, Oid};

use crate::error::{Error, NOT_PERMITTED};
use crate::session;

pub struct Extension {
    pub oid: Oid,
    pub owner: Oid,
}

impl Extension {
    /// Raises if it has been dropped, which does not stop a statement that is calling it.
    pub fn find() -> Self {
        let lock = pg_sys::AccessShareLock as pg_sys::LOCKMODE;
        // SAFETY: the catalog is open while the row is fetched. The row is a copy, whose first
        // column is its OID, and whose owner is among the columns of fixed width.
        unsafe {
            let catalog = PgRelation::with_lock(pg_sys::ExtensionRelationId, lock);
            let oid = pg_sys::get_extension_oid(c"shardid".as_ptr(), false);
            let row = pg_sys::get_catalog_object_by_oid(catalog.as_ptr(), 1, oid);
            assert!(!row.is_null(), "extension shardid was dropped meanwhile");
            let owner =
                (*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_extension>(row)).extowner;
            Self { oid, owner }
        }
    }

    pub fn has_schema(&self, schema: Oid) -> bool {
        // SAFETY: an unknown object belongs to no extension.
        unsafe { pg_sys::getExtensionOfObject(pg_sys::NamespaceRelationId, schema) == self.oid }
    }

    /// Whether the current user is a superuser, and the owner is none.
    pub fn is_outranked(&self) -> bool {
        session::is_superuser(session::user()) && !session::is_superuser(self.owner)
    }

    /// `action` completes "cannot ...".
    pub fn refuse_superuser(&self, action: &str) {
        if self.is_outranked() {
            let owner = session::role_name(self.owner);
            Error::new(NOT_PERMITTED, format!("cannot {action} as a superuser"))
                .detail(format!(
                    "Extension shardid belongs to role \"{owner}\", who could make that run anything."
                ))
                .hint("Connect as that role, or use a database where a superuser created the extension.")
                .raise();
        }
    }
}

/// Whether any extension's script is running, so that a new object would become its member.
pub fn is_script_running() -> bool {
    // SAFETY: reads a flag of this backend.
    unsafe { pg_sys::creating_extension }
}

/// Runs `work` so that an extension's script does not record its grants as initial privileges,
/// which dumps leave out.
pub fn outside_script(work: impl FnOnce()) {
    // SAFETY: a flag is put back below. After an error, the script's own handler clears it.
    unsafe {
        let was_creating = std::ptr::replace(&raw mut pg_sys::creating_extension, false);
        work();
        pg_sys::creating_extension = was_creating;
    }
}
