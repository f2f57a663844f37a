//! Who may administer. Administrative functions run with their caller's rights, so the
//! right is an ordinary privilege on the map, and they can do nothing that the caller cannot.

use pgrx::pg_sys::Oid;
use shardid_pg::error::{Error, NOT_PERMITTED};
use shardid_pg::spi::{self, quote_literal};
use shardid_pg::{context, session};

use crate::{catalog, pg};

pub fn is_administrator(role: Oid) -> bool {
    pg::relation::may_update(role, catalog::table(catalog::SHARD_MAP))
}

/// `action` completes "permission denied to ...".
pub fn require_administrator(action: &str) {
    if !is_administrator(session::user()) {
        let role = spi::quote_identifier(session::user_name());
        Error::new(NOT_PERMITTED, format!("permission denied to {action}"))
            .detail(format!("Role {role} does not administer shardid."))
            .hint(format!(
                "As the extension's owner, run: SELECT shardid.grant_admin({});",
                quote_literal(&role)
            ))
            .raise();
    }
}

/// Gives `role` what administration needs, or takes it away.
pub fn set_administrator(role: Oid, administers: bool) {
    context::require_writable(if administers { c"grant_admin()" } else { c"revoke_admin()" });
    let role = spi::quote_identifier(session::role_name(role));
    let owner = spi::value(
        "SELECT pg_has_role(extowner, 'USAGE') FROM pg_extension WHERE extname = 'shardid'",
        &[],
    );
    if owner != Some(true) {
        Error::new(NOT_PERMITTED, format!("permission denied to change the rights of role {role}"))
            .detail("Only the extension's owner chooses who administers shardid.")
            .raise();
    }
    let database = spi::quote_identifier(session::database_name());
    let (verb, preposition) = if administers { ("GRANT", "TO") } else { ("REVOKE", "FROM") };
    for privileges in [
        "SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA shardid",
        "SELECT, USAGE ON ALL SEQUENCES IN SCHEMA shardid",
        &format!("CREATE ON DATABASE {database}"),
    ] {
        spi::run(&format!("{verb} {privileges} {preposition} {role}"), &[]);
    }
}
