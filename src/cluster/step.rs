//! What every step of administration requires.

use pgrx::PgSqlErrorCode::{
    ERRCODE_ACTIVE_SQL_TRANSACTION, ERRCODE_LOCK_NOT_AVAILABLE, ERRCODE_T_R_DEADLOCK_DETECTED,
};
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::extension::Extension;
use shardid_pg::subtransaction::attempt;
use shardid_pg::{context, plan, settings};

use super::rpc::copies;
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
    let lock = || {
        relation::lock(catalog::table(SERVERS), Lock::ShareRowExclusive);
        // A timeout that struck as the lock was granted belongs to this wait.
        pgrx::check_for_interrupts!();
    };
    if settings::get(c"lock_timeout") != "0" {
        return lock();
    }
    let mut named = None;
    // This is longer than PostgreSQL takes to find a deadlock that it can see.
    while let Err(error) = attempt(|| settings::with(&[(c"lock_timeout", c"2s")], lock)) {
        if !error.is(ERRCODE_LOCK_NOT_AVAILABLE) {
            error.raise();
        }
        give_way_to_a_slot();
        if let Some(pid) = holder().filter(|pid| named.replace(*pid) != Some(*pid)) {
            pgrx::notice!(
                "waiting for the transaction of process {pid}, which administers the cluster"
            );
        }
    }
}

/// For a step that has changed nothing, and goes on to wait for what may be waiting for the lock.
pub fn unlock_cluster() {
    relation::unlock(catalog::table(SERVERS), Lock::ShareRowExclusive);
}

fn holder() -> Option<i64> {
    const HOLDER: &str = "
        SELECT pid FROM pg_locks JOIN pg_database d ON d.oid = database
        WHERE datname = current_database() AND relation = 'shardid.servers'::regclass
          AND mode = 'ShareRowExclusiveLock' AND granted AND pid IS NOT NULL";
    plan::query(HOLDER, &[]).pop()
}

/// A move creates its slot over a link, so PostgreSQL cannot see that the lock's holder waits for us.
fn give_way_to_a_slot() {
    const WAITING: &str = "SELECT slot_name FROM pg_replication_slots WHERE pg_backend_pid() = ANY (pg_blocking_pids(active_pid))";
    let slots: Vec<String> = plan::query(WAITING, &[]);
    if let Some(slot) = slots.iter().find(|it| it.starts_with(catalog::moves::NAME_PREFIX)) {
        Error::new(ERRCODE_T_R_DEADLOCK_DETECTED, "cannot wait for the move that is running")
            .detail(format!("Its slot {slot} is waiting for this transaction."))
            .hint("Roll back, and make the call in a transaction of its own.")
            .raise();
    }
}

/// What every step starts with. `action` completes "cannot ...".
pub fn begin(action: &str) {
    begin_even_in_a_copy(action);
    copies::require_original(action);
}

/// For the calls that give a copy addresses of its own.
pub fn begin_even_in_a_copy(action: &str) {
    require_able(action);
    lock_cluster();
    // Other servers will act on this transaction's outcome.
    settings::commit_synchronously();
}

/// Raises unless this role can administer the cluster here.
pub fn require_able(action: &str) {
    rights::require_administrator(action);
    context::require_writable(c"an administrative call");
    require_coordinator(action);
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
