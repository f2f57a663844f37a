//! Refusing to mint after the clock has stepped forward: `max_jump` and `accept_clock`.
//!
//! The wall clock less the uptime is when the machine booted. Passing time leaves that alone, and
//! a step of the clock moves it. So a jump is how far it lies past the boot time that we trust.

use std::cell::OnceCell;
use std::fs;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use pgrx::PgSqlErrorCode::ERRCODE_IO_ERROR;
use shardid_pg::error::{Error, NOT_PERMITTED, WRONG_STATE};
use shardid_pg::{BackendLocal, session};

use crate::pg::optional_duration::MAX_JUMP;
use crate::pg::{clock, uptime};
use crate::time;

/// In the data directory. It carries an accepted clock over a backend's crash, which clears shared memory.
const ACCEPTED_FILE: &str = "shardid_clock";
const UNKNOWN: i64 = i64::MIN;

static TRUSTED_BOOT_MICROS: BackendLocal<OnceCell<&AtomicI64>> = BackendLocal::new(OnceCell::new());

fn trusted_boot_micros() -> &'static AtomicI64 {
    TRUSTED_BOOT_MICROS.get_or_init(|| {
        let at_start =
            || Some(uptime::server_start_unix_micros() - uptime::at_server_start_micros()?);
        uptime::shared_boot_time(accepted_earlier().or_else(at_start).unwrap_or(UNKNOWN))
    })
}

/// The file of an earlier run, or one that came with a base backup, names another start.
fn accepted_earlier() -> Option<i64> {
    let text = fs::read_to_string(ACCEPTED_FILE).ok()?;
    let (start, boot) = text.strip_suffix('\n')?.split_once(' ')?;
    boot.parse().ok().filter(|_| start.parse() == Ok(uptime::server_start_unix_micros()))
}

/// `now_ms` is a reading of the clock that has just been taken.
#[inline]
pub fn require_none(now_ms: i64) {
    if MAX_JUMP.ms().is_some()
        && let Some(problem) = problem(now_ms)
    {
        refuse(problem, now_ms);
    }
}

/// Why `max_jump` refuses to mint, if it does. The uptime is read after the clock, so a delay
/// between the two never looks like a jump.
#[inline(never)]
pub fn problem(now_ms: i64) -> Option<String> {
    let limit_ms = MAX_JUMP.ms()?;
    let trusted = trusted_boot_micros().load(Relaxed);
    if trusted == UNKNOWN {
        return Some(
            "cannot tell whether the clock has jumped: /proc does not show when the server started"
                .into(),
        );
    }
    let jump_ms = (now_ms * 1000 - uptime::micros()).saturating_sub(trusted) / 1000;
    (jump_ms > limit_ms)
        .then(|| format!("the clock has jumped forward by {}", time::interval(jump_ms)))
}

#[cold]
fn refuse(problem: String, now_ms: i64) -> ! {
    let limit_ms = MAX_JUMP.ms().unwrap_or_default();
    Error::new(WRONG_STATE, problem)
        .detail(format!(
            "It reads {}, and shardid.max_jump allows {limit_ms} ms.",
            time::describe(now_ms)
        ))
        .hint(
            "Correct the clock. If it is right, run as a superuser: SELECT shardid.accept_clock();",
        )
        .raise()
}

/// Trusts the clock as it is now, in every database of the server. A rollback does not undo it.
pub fn accept_clock() {
    if !session::is_superuser(session::user()) {
        Error::new(NOT_PERMITTED, "permission denied to accept the clock")
            .detail("It holds for every database of the server, so only a superuser may.")
            .raise();
    }
    let (trusted, uptime_micros) = (trusted_boot_micros(), uptime::micros());
    let boot = clock::unix_micros() - uptime_micros;
    let line = format!("{} {boot}\n", uptime::server_start_unix_micros());
    if let Err(error) = fs::write(ACCEPTED_FILE, line) {
        Error::new(ERRCODE_IO_ERROR, format!("could not write file \"{ACCEPTED_FILE}\": {error}"))
            .raise();
    }
    trusted.store(boot, Relaxed);
}
