//! Taking a strong lock under load. Traffic queues behind whoever waits for one, and a wait that
//! spans servers can be a deadlock that none of them sees. So we wait briefly, and try again.

use std::time::Duration;

use shardid_pg::subtransaction::attempt;
use shardid_pg::{spi, wait};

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
pub fn retry<T>(what: &str, mut work: impl FnMut(LockTimeout) -> T) -> T {
    let mut tries = 0;
    loop {
        let timeout = FIRST_TIMEOUT * (1 << (tries / TRIES_BEFORE_DOUBLING).min(MOST_DOUBLINGS));
        match attempt(|| work(LockTimeout(timeout))) {
            Ok(result) => return result,
            Err(error) if error.is_lock_conflict() => tries += 1,
            Err(error) => error.raise(),
        }
        if tries % TRIES_BEFORE_DOUBLING == 0 {
            pgrx::notice!("waiting for other transactions to let go of {what}");
        }
        wait::sleep(2 * timeout);
    }
}

/// Repeats work in this connection that locks `what`.
pub fn here<T>(what: &str, work: impl Fn() -> T) -> T {
    retry(what, |timeout| timeout.limit(&work))
}
