//! Waiting for other transactions. Traffic queues behind whoever waits for a lock, so a step
//! waits only briefly. Then it raises a lock conflict that names the blocker, and is taken again.

use std::time::Duration;

use pgrx::PgSqlErrorCode::ERRCODE_LOCK_NOT_AVAILABLE;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, OrRaise};
use shardid_pg::subtransaction::attempt;
use shardid_pg::{settings, wait};

use super::endpoints::Endpoint;
use super::group::Group;
use crate::cluster::lock_retry::LockTimeout;

pub const BETWEEN_TRIES: Duration = Duration::from_millis(300);
/// How long a step waits before it reports, and lets other administration in.
pub const STEP: Duration = Duration::from_secs(2);
const LOCK_TIMEOUT: Duration = Duration::from_millis(150);

/// How long traffic may queue behind us. The caller's `lock_timeout` can allow more.
pub fn lock_timeout() -> LockTimeout {
    let allowed = settings::get(c"lock_timeout").parse().map(Duration::from_millis);
    LockTimeout(allowed.unwrap_or_default().max(LOCK_TIMEOUT))
}

/// Runs work during which writers are held, so that a server that stops answering is soon given up.
pub fn in_pause<T>(source: &Endpoint, target: &Endpoint, work: impl FnOnce() -> T) -> T {
    let deadline = lock_timeout().0 + Duration::from_secs(5);
    source.within(deadline, || target.within(deadline, work))
}

/// Ends the step. `what` completes "waiting for the blocker to ...".
pub fn blocked(blocker: Option<String>, server: &ServerName, what: &str) -> ! {
    let blocker = blocker.unwrap_or("other transactions".into());
    Error::new(
        ERRCODE_LOCK_NOT_AVAILABLE,
        format!("waiting for {blocker} on server \"{server}\" to {what}"),
    )
    .raise()
}

/// Whom a lock must wait for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Excludes {
    Writers,
    Everyone,
}

/// Runs statements that lock some of `relations`, as one transaction.
pub fn run_locking(server: &Endpoint, relations: &[i64], excludes: Excludes, sql: &str) {
    let sql = format!("{}; {sql}", lock_timeout().statement());
    name_holder(server, relations, excludes, || server.run(&sql));
}

/// Runs `work`, and if that times out on a lock, names the oldest holder of one on `relations`.
pub fn name_holder<T>(
    server: &Endpoint,
    relations: &[i64],
    excludes: Excludes,
    work: impl FnOnce() -> T,
) -> T {
    const HOLDERS: &str = "
        SELECT ARRAY(SELECT coalesce(pid, 0)::bigint FROM pg_locks JOIN pg_database d ON d.oid = database
                     WHERE granted AND datname = current_database() AND relation = ANY ($1::oid[])
                       AND ($2 OR mode NOT IN ('AccessShareLock', 'RowShareLock')))";
    match attempt(work) {
        Err(error) if error.is_lock_conflict() => {
            let parameters = [relations.into(), (excludes == Excludes::Everyone).into()];
            blocked(server.oldest_of(HOLDERS, &parameters), &server.name, "let go of its locks")
        }
        outcome => outcome.or_raise(),
    }
}

/// Waits for the transactions whose processes a query returns as one array, for one step.
pub fn outwait(server: &Endpoint, processes: &str, what: &str) {
    if !wait::poll(Some(STEP), || server.row::<Vec<i64>>(processes, &[]).is_empty()) {
        blocked(server.oldest_of(processes, &[]), &server.name, what);
    }
}

/// Repeats `work` until nothing blocks it, for a caller that is no step and so cannot be taken again.
pub fn in_place<T>(group: &Group, work: impl Fn() -> T) -> T {
    loop {
        match attempt(&work) {
            Err(error) if error.is_lock_conflict() => group.report(&error.summary()),
            outcome => return outcome.or_raise(),
        }
        wait::sleep(BETWEEN_TRIES);
    }
}
