//! Taking a strong lock under load. Traffic queues behind whoever waits for one, and a wait that
//! spans servers can be a deadlock that none of them sees. So we wait briefly, and try again.

use std::time::Duration;

use shardid_pg::subtransaction::attempt;
use shardid_pg::{plan, row, spi, wait};
use shardid_remote::blockers;

use crate::catalog::routers;

const FIRST_TIMEOUT: Duration = Duration::from_millis(100);
const TRIES_BEFORE_DOUBLING: u32 = 3;
const MOST_DOUBLINGS: u32 = 5;

/// How long one try may wait for a lock.
#[derive(Clone, Copy)]
pub struct LockTimeout(pub Duration);

impl LockTimeout {
    /// The statement that imposes it on the rest of a transaction.
    pub fn statement(self) -> String {
        format!("SET LOCAL lock_timeout = {}", self.0.as_millis())
    }

    /// Imposes it on work in this connection.
    pub fn limit<T>(self, work: impl FnOnce() -> T) -> T {
        shardid_pg::settings::with(&[], || {
            spi::run(&self.statement(), &[]);
            work()
        })
    }
}

/// Repeats `work` until it gets its locks on `what`. A try that fails gives up those it took here.
pub fn retry_naming<T>(
    what: &str,
    blocker: impl Fn() -> Option<String>,
    mut work: impl FnMut(LockTimeout) -> T,
) -> T {
    let mut tries = 0;
    loop {
        let timeout = FIRST_TIMEOUT * (1 << (tries / TRIES_BEFORE_DOUBLING).min(MOST_DOUBLINGS));
        match attempt(|| work(LockTimeout(timeout))) {
            Ok(result) => return result,
            Err(error) if error.is_lock_conflict() => tries += 1,
            Err(error) => error.raise(),
        }
        if tries % TRIES_BEFORE_DOUBLING == 0 {
            let blocker = blocker().unwrap_or("other transactions".into());
            pgrx::notice!("waiting for {blocker} to let go of {what}");
        }
        wait::sleep(2 * timeout);
    }
}

/// Repeats work in this connection that locks `what`, which is one or more routers.
pub fn here<T>(what: &str, work: impl Fn() -> T) -> T {
    here_in(routers::SCHEMA, what, work)
}

/// Repeats work in this connection that locks `what`, which is in `schema`.
pub fn here_in<T>(schema: &str, what: &str, work: impl Fn() -> T) -> T {
    retry_naming(what, || oldest_user(schema, Duration::ZERO), |timeout| timeout.limit(&work))
}

/// Describes the oldest other transaction that has used a relation of `schema`, if it is at least this old.
pub fn oldest_user(schema: &str, age: Duration) -> Option<String> {
    const USERS: &str = "
        SELECT ARRAY(SELECT coalesce(pid, 0)::bigint
                     FROM pg_locks JOIN pg_database d ON d.oid = database JOIN pg_class c ON c.oid = relation
                          LEFT JOIN pg_stat_activity USING (pid)
                     WHERE granted AND d.datname = current_database() AND relnamespace = to_regnamespace($1)
                       AND pid IS DISTINCT FROM pg_backend_pid()
                       AND (xact_start > clock_timestamp() - $2 * interval '1 ms') IS NOT TRUE)";
    spi::run("SELECT pg_stat_clear_snapshot()", &[]);
    let parameters = [schema.into(), (age.as_millis() as i64).into()];
    let pids: Vec<i64> = row::only(plan::query(USERS, &parameters));
    plan::query(blockers::OLDEST, &[pids[..].into()]).pop()
}
