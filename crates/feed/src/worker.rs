//! Background workers.
//!
//! When the library is preloaded, a launcher sends a scout into each database, and a scout that
//! finds a feed with no worker starts a worker as the role that set it up.

use std::time::{Duration, Instant};

use pgrx::PgSqlErrorCode::{ERRCODE_CONFIGURATION_LIMIT_EXCEEDED, ERRCODE_UNDEFINED_TABLE};
use pgrx::bgworkers::{BackgroundWorker, BackgroundWorkerBuilder, DynamicBackgroundWorker};
use pgrx::pg_sys::Oid;
use shardid_pg::error::{Error, OrRaise, WRONG_STATE};
use shardid_pg::session;

use crate::links::FailFast;
use crate::local;
use crate::pg::process;
use crate::pg::transaction::Transactions;
use crate::queue::{Missed, Sweep};
use crate::shards::Shards;

/// Its `backend_type` in `pg_stat_activity`.
const WORKER: &str = "shardid_feed worker";

const NAP: Duration = Duration::from_millis(100);
const NAP_AFTER_FAILURE: Duration = Duration::from_secs(2);
const LOCKED_QUEUE_TIMEOUT: Duration = Duration::from_secs(1);
const SPAWN_TRIES: usize = 10;
const EXPIRY_INTERVAL: Duration = Duration::from_secs(60);

/// Each kind of process enters by the symbol of its name.
fn builder(name: &str) -> BackgroundWorkerBuilder {
    BackgroundWorkerBuilder::new(name)
        .set_library("shardid_feed")
        .set_function(&name.replace(' ', "_"))
        .enable_spi_access()
}

fn spawn(name: &str, database: Oid, role: Oid) -> DynamicBackgroundWorker {
    let spawn = || {
        builder(name)
            .set_extra(&format!("{} {}", database.to_u32(), role.to_u32()))
            .set_notify_pid(std::process::id().cast_signed())
            .load_dynamic()
    };
    // A worker that has just stopped keeps its slot until the postmaster has noticed.
    let mut tries = (0..SPAWN_TRIES).map(|_| spawn().inspect_err(|_| process::sleep(NAP)));
    tries.find_map(Result::ok).unwrap_or_else(|| {
        let message = format!("cannot start a {name}: no slot is free");
        Error::new(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED, message)
            .hint("Raise max_worker_processes.")
            .raise()
    })
}

/// Connects to the database and as the role that `spawn` was given, if any.
fn connect() -> Transactions {
    process::handle_signals();
    let mut oids =
        BackgroundWorker::get_extra().split(' ').map(|oid| oid.parse().ok().map(Oid::from_u32));
    BackgroundWorker::connect_worker_to_spi_by_oid(oids.next().flatten(), oids.next().flatten());
    Transactions::in_worker()
}

/// The process IDs of this database's workers, as far as the current role may see them.
fn running() -> Vec<i64> {
    const RUNNING: &str = "
        SELECT ARRAY(SELECT pid::bigint FROM pg_stat_activity
                     WHERE datname = current_database() AND backend_type = $1)";
    local::run("SELECT pg_stat_clear_snapshot()", &[]);
    local::row(RUNNING, &[WORKER.into()])
}

pub fn start() -> i32 {
    Shards::with(|_| ());
    start_as(session::user())
}

/// Waits until the worker has connected.
fn start_as(role: Oid) -> i32 {
    let worker = spawn(WORKER, process::database(), role);
    while let Ok(pid) = worker.wait_for_startup() {
        if running().contains(&pid.into()) {
            return pid;
        }
        process::sleep(Duration::from_millis(5));
    }
    Error::new(WRONG_STATE, "the worker stopped as it started")
        .hint("The server's log says why. Its role must be able to log in.")
        .raise()
}

/// Stops this database's workers, waits until they have gone, and says how many there were.
pub fn stop() -> usize {
    let workers = running();
    local::run(
        "SELECT pg_terminate_backend(pid::integer) FROM unnest($1) AS pid",
        &[workers[..].into()],
    );
    while running().iter().any(|pid| workers.contains(pid)) {
        process::sleep(Duration::from_millis(5));
    }
    workers.len()
}

pub fn worker_main() {
    let mut transactions = connect();
    let mut next_expiry = Instant::now();
    let (fail_fast, mut missed) = (FailFast::begin(), Missed::new());
    loop {
        process::reload_settings_if_asked();
        fail_fast.expire();
        match work_once(&mut transactions, &mut missed, &mut next_expiry) {
            Ok(nap) => process::sleep(nap),
            Err(error)
                if error.is(ERRCODE_UNDEFINED_TABLE) && !has_extension(&mut transactions) =>
            {
                return;
            }
            Err(error) => {
                error.about("feed delivery is held up").warn();
                process::sleep(NAP_AFTER_FAILURE);
            }
        }
    }
}

/// Returns how long to rest.
fn work_once(
    transactions: &mut Transactions,
    missed: &mut Missed,
    next_expiry: &mut Instant,
) -> Result<Duration, Error> {
    let started = Instant::now();
    let mut sweep = Sweep::begin(transactions, missed)?;
    let events = sweep.queued_events(LOCKED_QUEUE_TIMEOUT);
    let found = events.len();
    // With many shards looking is itself work: spend at most a tenth of the time on it.
    let nap = NAP.max(started.elapsed() * 9).min(NAP_AFTER_FAILURE);
    let left = sweep.work_through(events).len();
    if started >= *next_expiry {
        sweep.expire_inboxes();
        *next_expiry = started + EXPIRY_INTERVAL;
    }
    sweep.failure.map_or(Ok(if left < found { Duration::ZERO } else { nap }), Err)
}

fn has_extension(transactions: &mut Transactions) -> bool {
    let find = || {
        local::row("SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'shardid_feed')", &[])
    };
    transactions.run(find).unwrap_or(false)
}

pub fn register_launcher() {
    builder("shardid_feed launcher").set_restart_time(Some(Duration::from_secs(10))).load();
}

pub fn launcher_main() {
    for database in connect().run(process::databases).or_raise() {
        // Whatever becomes of one scout, the next database gets its own.
        _ = spawn("shardid_feed scout", database, Oid::INVALID).wait_for_shutdown();
    }
    // Only a process that is still registered is started again after a crash.
    loop {
        process::sleep(Duration::from_secs(3600));
    }
}

pub fn scout_main() {
    const ROLE: &str = "SELECT quote_ident(set_up_by)::regrole::oid::bigint FROM feed.config";
    let mut transactions = connect();
    // A launcher that is started again finds the workers of the last one.
    let start = || {
        for role in local::rows::<i64>(ROLE, &[]).into_iter().filter(|_| running().is_empty()) {
            start_as(Oid::from_u32(role as u32));
        }
    };
    if has_extension(&mut transactions) {
        transactions.run(start).or_raise();
    }
}
