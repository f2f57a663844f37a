//! What every step of administration requires.

use pgrx::PgSqlErrorCode::ERRCODE_ACTIVE_SQL_TRANSACTION;
use shardid_pg::context;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::extension::Extension;

use crate::catalog::servers::SERVERS;
use crate::catalog::{self, Membership};
use crate::pg::relation::{self, Lock};
use crate::rights;

/// What an administrative call runs in. It closes the links that `work` opens.
pub fn scope<T>(work: impl FnOnce() -> T) -> T {
    rights::at_most_owners(|| shardid_remote::scope(work))
}

/// Takes turns with every other step of administration, until the transaction ends.
pub fn lock_cluster() {
    Extension::find().refuse_superuser("administer shards");
    relation::lock(catalog::table(SERVERS), Lock::ShareRowExclusive);
}

/// What every step starts with. `action` completes "cannot ...".
pub fn begin(action: &str) {
    rights::require_administrator(action);
    context::require_writable(c"an administrative call");
    require_coordinator(action);
    lock_cluster();
    // Other servers will act on this transaction's outcome.
    shardid_pg::settings::commit_synchronously();
}

pub fn require_coordinator(action: &str) {
    if let Some(here) = Membership::read().filter(|here| !here.is_coordinator()) {
        Error::new(
            WRONG_STATE,
            format!("cannot {action} here: this is data server \"{}\"", here.server),
        )
        .hint("Run it on the coordinator.")
        .raise();
    }
}

/// What other connections commit would outlive a rollback of our record of it.
pub fn require_commits(can_commit: bool, action: &str) {
    if !can_commit {
        Error::new(
            ERRCODE_ACTIVE_SQL_TRANSACTION,
            format!("cannot {action} inside a transaction block or a function"),
        )
        .hint("Send the CALL by itself, with autocommit on.")
        .raise();
    }
}
