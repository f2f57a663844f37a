//! Long calls take turns. Between its steps a call holds no other lock, and another would find its work unfinished.
//!
//! A concurrent index build waits for every older snapshot, and a new replication slot for every
//! transaction that has written. Both run over a link, where PostgreSQL sees no deadlock. So a caller
//! waits for its turn in many short transactions, and one that cannot commit gives way.

use std::cell::Cell;
use std::time::{Duration, Instant};

use pgrx::PgSqlErrorCode::{ERRCODE_LOCK_NOT_AVAILABLE, ERRCODE_T_R_DEADLOCK_DETECTED};
use shardid_pg::error::Error;
use shardid_pg::{BackendLocal, plan, row, settings, wait};

use crate::pg::call_lock;
pub use crate::pg::call_lock::{Mode, take_if_free};

/// Also the longest that a waiter holds up an index build.
const PAUSE: Duration = Duration::from_millis(20);
const BETWEEN_NOTICES: Duration = Duration::from_secs(10);

/// Takes the turn, or pauses so that the caller can commit and ask again.
pub fn ask(mode: Mode) -> bool {
    let is_taken = take_if_free(mode);
    if !is_taken {
        pause();
    }
    is_taken
}

/// Waits for the turn within this transaction. It must come before the cluster's lock.
pub fn take(mode: Mode) {
    const HELD_UP: &str = "
        SELECT pid FROM pg_locks
        WHERE waitstart < clock_timestamp() - interval '1 s' AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
    while !ask(mode) {
        if let Some(pid) = plan::query::<i64>(HELD_UP, &[]).pop() {
            Error::new(ERRCODE_T_R_DEADLOCK_DETECTED, format!("cannot wait for {}", holder()))
                .detail(format!("Process {pid} is waiting for this transaction."))
                .hint("Roll back, and send the CALL by itself, with autocommit on.")
                .raise();
        }
    }
}

fn pause() {
    const WAITED_MS: &str =
        "SELECT (extract(epoch FROM clock_timestamp() - statement_timestamp()) * 1000)::bigint";
    static LAST_NOTICE: BackendLocal<Cell<Option<Instant>>> = BackendLocal::new(Cell::new(None));
    let waited_ms: i64 = row::only(plan::query(WAITED_MS, &[]));
    if settings::get(c"lock_timeout").parse().is_ok_and(|limit| (1..=waited_ms).contains(&limit)) {
        Error::new(
            ERRCODE_LOCK_NOT_AVAILABLE,
            format!("lock timeout while waiting for {}", holder()),
        )
        .raise();
    }
    // The first wait of a statement gets a notice, however recent another statement's was.
    let quiet = BETWEEN_NOTICES.min(Duration::from_millis(waited_ms.unsigned_abs()) + PAUSE);
    if LAST_NOTICE.get().is_none_or(|last| last.elapsed() > quiet) {
        pgrx::notice!("waiting for {}", holder());
        LAST_NOTICE.set(Some(Instant::now()));
    }
    wait::sleep(PAUSE);
}

fn holder() -> String {
    const HOLDERS: &str = "
        SELECT pid FROM pg_locks JOIN pg_database d ON d.oid = database
        WHERE datname = current_database() AND (classid, objsubid) = ('pg_extension'::regclass, $1)";
    let pid = plan::query::<i64>(HOLDERS, &[i64::from(call_lock::SUB_ID).into()]).pop();
    let whose = pid.map(|pid| format!(" of process {pid}")).unwrap_or_default();
    format!("the administrative call{whose} to end")
}
