//! Working through the queues of all shards, oldest event first, a transaction for each step.

use std::time::{Duration, Instant};

use pgrx::PgSqlErrorCode::ERRCODE_ACTIVE_SQL_TRANSACTION;
use shardid_core::id::Shard;
use shardid_pg::context;
use shardid_pg::error::{Error, OrRaise};

use crate::delivery::{self, Progress};
use crate::links::FailFast;
use crate::pg::transaction::Transactions;
use crate::shards::{Shards, is_transient, may_be_misdirected};
use crate::statement::Statement;
use crate::{inbox, pg};

/// Shards visited in one transaction: well within the default `max_locks_per_transaction`.
pub const SHARDS_PER_TRANSACTION: usize = 100;

/// How long `fan_out` waits out locks and handovers while nothing gets done.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// One visit to every shard. An error holds up only what it touches.
pub struct Sweep<'a> {
    transactions: &'a mut Transactions,
    /// Shards of one server each.
    groups: Vec<Vec<Shard>>,
    /// The first error that waiting will not mend.
    pub failure: Option<Error>,
    /// The last error that it will.
    obstacle: Option<Error>,
    _fail_fast: FailFast,
}

impl<'a> Sweep<'a> {
    pub fn begin(transactions: &'a mut Transactions) -> Result<Self, Error> {
        let servers = transactions.run(|| Shards::with(Shards::by_server))?;
        if !transactions.can_commit() {
            require_safe_without_commits(servers.iter().any(|(server, _)| !server.is_local()));
        }
        let groups = servers.iter().flat_map(|(_, shards)| shards.chunks(SHARDS_PER_TRANSACTION));
        let groups = groups.map(Into::into).collect();
        Ok(Self {
            transactions,
            groups,
            failure: None,
            obstacle: None,
            _fail_fast: FailFast::begin(),
        })
    }

    /// Tries again if a shard has moved away since the map was read.
    fn run<T>(&mut self, work: impl Fn(&Shards) -> T) -> Result<T, Setback> {
        let mut attempt = || self.transactions.run(|| Shards::with(&work));
        let outcome = match attempt() {
            Err(error) if may_be_misdirected(&error) => attempt(),
            outcome => outcome,
        };
        match outcome {
            Ok(result) => Ok(result),
            Err(error) if is_transient(&error) => {
                self.obstacle = Some(error);
                Err(Setback::Transient)
            }
            Err(error) => {
                self.failure.get_or_insert(error);
                Err(Setback::Permanent)
            }
        }
    }

    pub fn queued_events(&mut self) -> Vec<i64> {
        const QUEUED: Statement<Vec<i64>> =
            Statement::new(|shard| format!("SELECT ARRAY(SELECT id FROM {shard}.feed_events)"));
        let mut events = Vec::new();
        for group in self.groups.clone() {
            let deadline = Instant::now() + STALL_TIMEOUT;
            loop {
                match self.run(|shards| shards.gather_from(&QUEUED, &group, &[])) {
                    Ok(rows) => events.extend(rows.into_iter().flatten()),
                    Err(Setback::Transient) if Instant::now() < deadline => continue,
                    Err(_) => self.give_up(),
                }
                break;
            }
        }
        events.sort_unstable();
        events
    }

    /// Finishes the events that it can, and returns those worth another try.
    pub fn work_through(&mut self, mut events: Vec<i64>) -> Vec<i64> {
        events.retain(|event| {
            loop {
                match self.step(*event) {
                    Ok(Progress::Reached(_)) => {}
                    Ok(Progress::Done) | Err(Setback::Permanent) => break false,
                    Ok(Progress::Busy) | Err(Setback::Transient) => break true,
                }
            }
        });
        events
    }

    fn step(&mut self, event: i64) -> Result<Progress, Setback> {
        let alone = !self.transactions.can_commit();
        let (progress, recorded) = self.run(|shards| {
            if alone {
                delivery::lock_queue();
            } else if !delivery::claim(event) {
                return (Progress::Busy, true);
            }
            let progress = delivery::advance(shards, event, alone);
            (progress, delivery::record_if_local(shards, event, progress))
        })?;
        if !recorded {
            self.run(|shards| delivery::record(shards, event, progress))?;
        }
        Ok(progress)
    }

    pub fn expire_inboxes(&mut self) {
        for group in self.groups.clone() {
            while let Ok(true) = self.run(|shards| inbox::expire(shards, &group)) {}
        }
    }

    fn give_up(&mut self) {
        self.failure = self.failure.take().or(self.obstacle.take());
    }

    /// Returns when what is queued now is done, by this worker or another, or has failed.
    fn finish_queued(&mut self) {
        let mut events = self.queued_events();
        let mut deadline = Instant::now() + STALL_TIMEOUT;
        while !events.is_empty() {
            let before = events.len();
            self.obstacle = None;
            events = self.work_through(events);
            if events.len() < before {
                deadline = Instant::now() + STALL_TIMEOUT;
            } else if self.obstacle.is_some() && Instant::now() > deadline {
                return self.give_up();
            } else {
                pg::process::sleep(Duration::from_millis(10));
            }
        }
    }
}

enum Setback {
    Transient,
    Permanent,
}

fn require_safe_without_commits(has_remote_shards: bool) {
    let reason = if has_remote_shards {
        "other servers could not roll back with it"
    } else if !context::is_read_committed() {
        "its snapshot may hide posts and followers"
    } else {
        return;
    };
    Error::new(ERRCODE_ACTIVE_SQL_TRANSACTION, reason)
        .about("cannot fan out inside this transaction")
        .hint("Run CALL feed.fan_out() on its own.")
        .raise()
}

/// Delivers everything queued, and raises an error at the end if some of it could not be.
pub fn drain(transactions: &mut Transactions) {
    context::require_writable(c"feed.fan_out()");
    let mut sweep = Sweep::begin(transactions).or_raise();
    sweep.expire_inboxes();
    sweep.finish_queued();
    // The first round queues backfills and promotions, and those queue nothing.
    sweep.finish_queued();
    if let Some(error) = sweep.failure {
        error.about("some events are still queued").raise();
    }
}
