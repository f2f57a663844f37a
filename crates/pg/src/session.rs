//! Facts about this connection.

use pgrx::pg_sys::{self, Oid};

use crate::text;

pub fn user() -> Oid {
    // SAFETY: no precondition.
    unsafe { pg_sys::GetUserId() }
}

/// Whether the current user is one that a `SECURITY DEFINER` function, or the like, has switched to.
pub fn is_acting_for_another() -> bool {
    // SAFETY: no precondition.
    unsafe { pg_sys::GetUserId() != pg_sys::GetOuterUserId() }
}

pub fn is_superuser(role: Oid) -> bool {
    // SAFETY: an unknown role is no superuser.
    unsafe { pg_sys::superuser_arg(role) }
}

/// Whether `member` has the privileges of `role`, as a superuser has those of all.
pub fn has_rights_of(member: Oid, role: Oid) -> bool {
    // SAFETY: an unknown role has no members.
    unsafe { pg_sys::has_privs_of_role(member, role) }
}

pub fn role_name(role: Oid) -> String {
    // SAFETY: the result is a string, or an error is raised.
    unsafe { text::decode_c(pg_sys::GetUserNameFromId(role, false)) }
}

pub fn user_name() -> String {
    role_name(user())
}

pub fn database_name() -> String {
    // SAFETY: the database that we are connected to exists, so the result is a string.
    unsafe { text::decode_c(pg_sys::get_database_name(pg_sys::MyDatabaseId)) }
}
