//! Taking a strong lock under load. Traffic queues behind whoever waits for one, and a wait that
//! spans servers can be a deadlock that none of them sees. So we wait briefly, and try again.

use std::time::Duration;

use pgrx::PgSqlErrorCode::{ERRCODE_LOCK_NOT_AVAILABLE, ERRCODE_T_R_DEADLOCK_DETECTED};

use super::node::Node;
use crate::pg::failure::{Failure, attempt};
use crate::pg::{clock, context};
use crate::spi;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const TRIES_BEFORE_DOUBLING: u32 = 3;
const MOST_DOUBLINGS: u32 = 5;

/// How long one try may wait for a lock.
#[derive(Clone, Copy)]
pub struct Wait(pub Duration);

impl Wait {
    /// The statement that imposes it on the rest of a transaction.
    pub fn setting(self) -> String {
        format!("SET LOCAL lock_timeout = {}", self.0.as_millis())
    }

    /// Imposes it on work in this connection.
    pub fn limit<T>(self, work: impl FnOnce() -> T) -> T {
        context::with_own_settings(|| {
            spi::run(&self.setting(), &[]);
            work()
        })
    }
}

pub fn is_contention(failure: &Failure) -> bool {
    failure.is(ERRCODE_LOCK_NOT_AVAILABLE) || failure.is(ERRCODE_T_R_DEADLOCK_DETECTED)
}

/// Repeats `work` until it gets its locks. A try that fails gives up those it took here.
pub fn persist<T>(what: &str, mut work: impl FnMut(Wait) -> T) -> T {
    let mut tries = 0;
    loop {
        let wait = FIRST_WAIT * (1 << (tries / TRIES_BEFORE_DOUBLING).min(MOST_DOUBLINGS));
        match attempt(|| work(Wait(wait))) {
            Ok(result) => return result,
            Err(failure) if is_contention(&failure) => tries += 1,
            Err(failure) => failure.raise(),
        }
        if tries % TRIES_BEFORE_DOUBLING == 0 {
            pgrx::notice!("waiting for other transactions to let go of {what}");
        }
        clock::sleep(2 * wait.as_micros() as i64);
    }
}

/// Repeats work in this connection that locks `what`.
pub fn here<T>(what: &str, work: impl Fn() -> T) -> T {
    persist(what, |wait| wait.limit(&work))
}

/// Runs statements that lock `what`, as one transaction on a linked server.
pub fn run(node: &Node, what: &str, sql: &str) {
    persist(what, |wait| node.run(&format!("{}; {sql}", wait.setting())));
}
