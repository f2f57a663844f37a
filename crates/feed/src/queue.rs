//! Working through the queues of all shards, oldest event first, a transaction for each step.

use std::collections::HashMap;
use std::ffi::CStr;
use std::time::{Duration, Instant};

use pgrx::PgSqlErrorCode::ERRCODE_ACTIVE_SQL_TRANSACTION;
use shardid_core::id::Shard;
use shardid_pg::error::{Error, OrRaise};
use shardid_pg::{context, settings};

use crate::delivery::{self, Batch, Claim, Progress, SHARDS_PER_TRANSACTION};
use crate::ids::UserId;
use crate::links::FailFast;
use crate::pg::transaction::Transactions;
use crate::shards::{Shards, is_transient, may_be_misdirected};
use crate::statement::Statement;
use crate::{inbox, pg, shortcuts};

/// How long `fan_out` waits out locks and handovers while nothing gets done.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// One open transaction must not hold up the whole queue. Nor must the many events that may
/// need its row, so after one has timed out the rest of the round hardly waits.
const LOCK_TIMEOUT: &CStr = c"500ms";
const LATER_LOCK_TIMEOUT: &CStr = c"5ms";

/// For each event that reached only some of a batch, a follower from each part that it missed.
pub type Missed = HashMap<i64, Vec<UserId>>;

/// One visit to every shard. An error holds up only what it touches.
pub struct Sweep<'a> {
    transactions: &'a mut Transactions,
    missed: &'a mut Missed,
    /// Shards of one server each.
    groups: Vec<Vec<Shard>>,
    lock_timeout: &'static CStr,
    /// The first error that waiting will not mend.
    pub failure: Option<Error>,
    /// The last error that it will.
    obstacle: Option<Error>,
}

impl<'a> Sweep<'a> {
    pub fn begin(
        transactions: &'a mut Transactions,
        missed: &'a mut Missed,
    ) -> Result<Self, Error> {
        let servers = transactions.run(|| Shards::with(Shards::by_server))?;
        if !transactions.can_commit() {
            require_safe_without_commits(servers.iter().any(|(server, _)| !server.is_local()));
        }
        let groups = servers.iter().flat_map(|(_, shards)| shards.chunks(SHARDS_PER_TRANSACTION));
        let groups = groups.map(Into::into).collect();
        let lock_timeout = LOCK_TIMEOUT;
        Ok(Self { transactions, missed, groups, lock_timeout, failure: None, obstacle: None })
    }

    /// Tries again if a shard has moved away since the map was read.
    fn run<T>(&mut self, work: impl Fn(&Shards) -> T) -> Result<T, Setback> {
        let limits = [(c"lock_timeout", self.lock_timeout)];
        let mut attempt =
            || self.transactions.run(|| settings::with(&limits, || Shards::with(&work)));
        let outcome = match attempt() {
            Err(error) if may_be_misdirected(&error) => attempt(),
            outcome => outcome,
        };
        match outcome {
            Ok(result) => Ok(result),
            Err(error) if is_transient(&error) => {
                if error.is_lock_conflict() {
                    self.lock_timeout = LATER_LOCK_TIMEOUT;
                }
                self.obstacle = Some(error);
                Err(Setback::Transient)
            }
            Err(error) => {
                self.failure.get_or_insert(error);
                Err(Setback::Permanent)
            }
        }
    }

    /// A queue that is locked for longer than `timeout` is left out, as a failure.
    pub fn queued_events(&mut self, timeout: Duration) -> Vec<i64> {
        const QUEUED: Statement<Vec<i64>> =
            Statement::reading(|shard| format!("SELECT ARRAY(SELECT id FROM {shard}.feed_events)"))
                .or(shortcuts::empty_queue);
        let mut events = Vec::new();
        for group in self.groups.clone() {
            let deadline = Instant::now() + timeout;
            loop {
                self.lock_timeout = LOCK_TIMEOUT;
                match self.run(|shards| shards.gather_from(&QUEUED, &group, &[])) {
                    Ok(rows) => events.extend(rows.into_iter().flatten()),
                    Err(Setback::Transient) if Instant::now() < deadline => continue,
                    Err(_) => self.give_up(),
                }
                break;
            }
        }
        events.sort_unstable();
        self.missed.retain(|event, _| events.binary_search(event).is_ok());
        events
    }

    /// Finishes the events that it can, and returns those worth another try.
    pub fn work_through(&mut self, mut events: Vec<i64>) -> Vec<i64> {
        self.lock_timeout = LOCK_TIMEOUT;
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
        let claim = Claim::default();
        let advanced = self.run(|shards| {
            if alone {
                delivery::lock_queue();
            } else if !claim.take(event) {
                return None;
            }
            Some(match delivery::advance(shards, event, alone) {
                None => (None, delivery::conclude(shards, event, Some(Progress::Done))),
                batch => (batch, false),
            })
        })?;
        let Some((batch, mut recorded)) = advanced else { return Ok(Progress::Busy) };
        if let Some(batch) = &batch {
            self.retry_missed(event, batch)?;
            recorded = self.deliver(event, batch)?;
        }
        let progress = batch.map_or(Progress::Done, |batch| batch.progress);
        if !recorded {
            self.run(|shards| delivery::record(shards, event, progress))?;
        }
        Ok(progress)
    }

    /// Reaches every part of the batch that it can, and says whether its progress is recorded too.
    fn deliver(&mut self, event: i64, batch: &Batch) -> Result<bool, Setback> {
        let mut outcome = Ok(false);
        for (group, number) in batch.groups.iter().zip(1..) {
            let is_last = number == batch.groups.len() && outcome.is_ok();
            let at_once = self.run(|shards| {
                batch.deliver(shards, &group.concat());
                delivery::conclude(shards, event, is_last.then_some(batch.progress))
            });
            match at_once {
                Ok(recorded) => outcome = outcome.and(Ok(recorded)),
                Err(_) => {
                    for part in group {
                        outcome = self.deliver_part(event, batch, part).and(outcome);
                    }
                }
            }
        }
        outcome
    }

    /// Until these go through, the rest of the batch is not delivered again and again.
    fn retry_missed(&mut self, event: i64, batch: &Batch) -> Result<(), Setback> {
        let missed = self.missed.remove(&event).unwrap_or_default();
        let mut outcome = Ok(());
        for part in missed.into_iter().filter_map(|follower| batch.part_with(follower)) {
            outcome = self.deliver_part(event, batch, part).and(outcome);
        }
        outcome
    }

    fn deliver_part(&mut self, event: i64, batch: &Batch, part: &[UserId]) -> Result<(), Setback> {
        let outcome = self.run(|shards| {
            batch.deliver(shards, part);
            delivery::conclude(shards, event, None);
        });
        outcome.inspect_err(|_| self.missed.entry(event).or_default().push(part[0]))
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
        let mut events = self.queued_events(STALL_TIMEOUT);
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
    let (_fail_fast, mut missed) = (FailFast::begin(), Missed::new());
    let mut sweep = Sweep::begin(transactions, &mut missed).or_raise();
    sweep.expire_inboxes();
    sweep.finish_queued();
    // The first round queues backfills and promotions, and those queue nothing.
    sweep.finish_queued();
    if let Some(error) = sweep.failure {
        error.about("some events are still queued").raise();
    }
}
