//! Finding a shard, and trying it until it answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shardid_core::id;
use tokio_postgres::error::SqlState;
use tokio_postgres::{IsolationLevel, Row};

use super::Parameters;
use super::attempt::{Attempt, Failure, Remedy};
use super::directory::Directory;
use super::map::{Map, Route};
use super::server::Server;
use super::session::{Answer, Request, Wanted};
use super::transaction::Transaction;
use crate::error::{Error, Result};
use crate::key::Key;

const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub enum Target {
    Number(i32),
    Key(Key),
}

/// One shard, wherever it lives. Names are found in its schema, and then in `public`.
///
/// Each call is a transaction. One that a move, a lost connection, a deadlock or a serialization
/// failure has ended is repeated, but never once its commit may have succeeded: that is
/// [`Error::CommitUnknown`]. Dropping a call's future cancels its statement.
#[derive(Clone, Copy)]
pub struct Shard<'a> {
    directory: &'a Directory,
    target: Target,
    isolation: Option<IsolationLevel>,
}

impl<'a> Shard<'a> {
    pub(super) fn new(directory: &'a Directory, target: Target) -> Self {
        Self { directory, target, isolation: None }
    }

    /// Runs its transactions at this level, and not the server's default.
    pub fn isolation(self, level: IsolationLevel) -> Self {
        Self { isolation: Some(level), ..self }
    }

    /// Runs a statement, and returns its rows.
    pub async fn query(self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        Ok(self.run(Request { sql, parameters, wanted: Wanted::AnyRows }, true).await?.rows)
    }

    /// Runs a statement that returns exactly one row.
    pub async fn query_one(self, sql: &str, parameters: Parameters<'_>) -> Result<Row> {
        self.run(Request { sql, parameters, wanted: Wanted::OneRow }, true).await?.only_row()
    }

    /// Runs a statement that returns one row or none.
    pub async fn query_opt(self, sql: &str, parameters: Parameters<'_>) -> Result<Option<Row>> {
        let request = Request { sql, parameters, wanted: Wanted::OneRowAtMost };
        Ok(self.run(request, true).await?.rows.pop())
    }

    /// Runs a statement, and returns how many rows it affected.
    pub async fn execute(self, sql: &str, parameters: Parameters<'_>) -> Result<u64> {
        Ok(self.run(Request { sql, parameters, wanted: Wanted::AnyRows }, true).await?.affected)
    }

    /// Commits if `work` returns `Ok`, and rolls back if not. **`work` may run several times**, so
    /// keep its effects inside the transaction, and pass the [`Transaction`]'s errors on.
    pub async fn transaction<T, F: Future<Output = Result<T>>>(
        self,
        mut work: impl FnMut(Transaction) -> F,
    ) -> Result<T> {
        let mut retries = Retries::begin(self).await?;
        loop {
            let route = retries.route()?;
            match retries.attempt(route, &route.owner).transact(&mut work).await {
                Ok(value) => return Ok(value),
                Err(failure) => retries.recover(failure).await?,
            }
        }
    }

    pub(super) async fn read_only(self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        Ok(self.run(Request { sql, parameters, wanted: Wanted::AnyRows }, false).await?.rows)
    }

    async fn run(self, request: Request<'_>, may_write: bool) -> Result<Answer> {
        let mut retries = Retries::begin(self).await?;
        let mut writes = may_write && (self.isolation.is_some() || self.may_write(request.sql));
        loop {
            let route = retries.route()?;
            let outcome = match writes {
                true => retries.attempt(route, &route.owner).write(request).await,
                false => self.read(&retries, route, request).await,
            };
            match outcome {
                Ok(answer) => return Ok(answer),
                Err(Failure { error, .. }) if may_write && !writes && is_write(&error) => {
                    self.directory.writers().insert(request.sql.into(), ());
                    writes = true;
                }
                Err(failure) => retries.recover(failure).await?,
            }
        }
    }

    /// A guess, and either mistake costs only time: the server refuses a write that is sent as a read.
    fn may_write(self, sql: &str) -> bool {
        let begins_with = |word: &str| {
            sql.trim_start().get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word))
        };
        !["SELECT", "WITH", "TABLE"].into_iter().any(begins_with)
            || self.directory.writers().get(sql).is_some()
    }

    async fn read(
        self,
        retries: &Retries<'_>,
        route: &Route,
        request: Request<'_>,
    ) -> Result<Answer, Failure> {
        let worker = route.citus_worker.as_ref();
        if let Some(worker) = worker.filter(|_| self.directory.options.read_from_citus_workers) {
            match retries.attempt(route, worker).read(request).await {
                // The worker is down, or lacks something that only the coordinator has.
                Err(Failure { remedy: Remedy::ReloadMap, .. }) => self.directory.ask_for_reload(),
                Err(Failure { error, .. }) if error.is_of_class(&["0A", "42", "55"]) => {}
                outcome => return outcome,
            }
        }
        retries.attempt(route, &route.owner).read(request).await
    }
}

fn is_write(error: &Error) -> bool {
    error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION)
}

/// The attempts of one call.
struct Retries<'a> {
    shard: Shard<'a>,
    number: id::Shard,
    map: Arc<Map>,
    first_failed_at: Option<Instant>,
    pause: Duration,
    repeats: usize,
}

impl<'a> Retries<'a> {
    async fn begin(shard: Shard<'a>) -> Result<Self> {
        let mut map = shard.directory.map();
        if find(&map, shard.target).is_err() && !map.is_complete() {
            shard.directory.reload().await?;
            map = shard.directory.map();
        }
        let number = find(&map, shard.target)?;
        Ok(Self { shard, number, map, first_failed_at: None, pause: FIRST_PAUSE, repeats: 0 })
    }

    fn route(&self) -> Result<&Route> {
        self.map.route(self.number).ok_or(Error::NoSuchShard(self.number.number()))
    }

    fn attempt<'b>(&self, route: &Route, server: &'b Server) -> Attempt<'b> {
        // Even the last attempt has time to connect.
        let limit = self.time_left().max(Duration::from_secs(5));
        Attempt { server, scope: route.scope, isolation: self.shard.isolation, limit }
    }

    fn time_left(&self) -> Duration {
        let spent = self.first_failed_at.map_or(Duration::ZERO, |at| at.elapsed());
        self.shard.directory.options.retry_for.saturating_sub(spent)
    }

    /// Returns the error unless another attempt is due.
    async fn recover(&mut self, Failure { error, remedy }: Failure) -> Result<()> {
        self.first_failed_at.get_or_insert_with(Instant::now);
        let is_spent = self.time_left().is_zero() || matches!(error, Error::PoolBusy(_));
        let pause = self.pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        match remedy {
            // Each connection can be out of date once.
            Remedy::Repeat if self.repeats < self.shard.directory.options.pool_size => {
                self.repeats += 1;
            }
            Remedy::Repeat | Remedy::None => return Err(error),
            _ if is_spent => {
                return Err(Error::Unavailable {
                    shard: self.number.number(),
                    cause: error.into(),
                });
            }
            Remedy::ReloadMap => self.shard.directory.await_change(&self.map, pause).await,
            Remedy::Pause => tokio::time::sleep(pause).await,
        }
        (self.map, self.pause) = (self.shard.directory.map(), LONGEST_PAUSE.min(self.pause * 2));
        Ok(())
    }
}

fn find(map: &Map, target: Target) -> Result<id::Shard> {
    let number = match target {
        Target::Number(number) => number,
        Target::Key(key) => {
            map.catalog.shard_count.and_then(|count| key.shard(count)).ok_or(Error::NoShardCount)?
        }
    };
    let shard = id::Shard::new(number.into()).filter(|shard| map.route(*shard).is_some());
    shard.ok_or(Error::NoSuchShard(number))
}
