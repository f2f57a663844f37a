//! One try on one server, and whether another is safe.
//!
//! A session is read only, except between our `BEGIN` and `COMMIT`. So whatever fails before that
//! `COMMIT` is sent has changed nothing, and can be repeated.
//!
//! PostgreSQL passes over a schema on the path that is missing, as a shard's is once it has moved.
//! So a transaction, and a read of a shard that the server has not confirmed lately, ask before
//! and after whether the shard is there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join;
use tokio_postgres::IsolationLevel;

use super::catalog::Role;
use super::server::{Checkout, Server};
use super::session::{Answer, Request, Scope};
use super::transaction::Transaction;
use crate::error::{Error, Result};

pub struct Failure {
    pub error: Error,
    pub remedy: Remedy,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    None,
    /// The shard has moved or is moving, or its server is down.
    ReloadMap,
    /// It conflicted with another transaction.
    Pause,
    /// It was prepared before a migration.
    Repeat,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_passing = error.is_outage() || matches!(error, Error::PoolBusy(_));
        Self { remedy: if is_passing { Remedy::ReloadMap } else { Remedy::None }, error }
    }
}

#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub server: &'a Server,
    pub scope: Scope,
    pub isolation: Option<IsolationLevel>,
    /// How long to wait for a connection.
    pub limit: Duration,
}

impl Attempt<'_> {
    /// Takes one round trip if the shard is confirmed and the statement prepared.
    pub async fn read(self, request: Request<'_>) -> Result<Answer, Failure> {
        let (session, shard) = (self.server.check_out(self.limit).await?, self.scope.shard());
        let is_confirmed = self.server.is_known_to_serve(shard, &session).await?;
        let is_on_shard = session.note_path(None) == Some(self.scope);
        // Each `join` sends both at once, in order.
        let outcome = if is_confirmed && is_on_shard {
            session.run(self.scope, request).await
        } else if is_confirmed {
            let set_path = session.set_path(self.scope);
            let set = session.client.batch_execute(&set_path);
            let (set, answer) = join(set, session.run(self.scope, request)).await;
            set.map_err(Error::from)?;
            answer
        } else {
            let (asked_at, check) = (Instant::now(), self.find_shard());
            let entering = format!("{}; {check}", session.set_path(self.scope));
            let (entered, answer) =
                join(self.require(&session, &entering), session.run(self.scope, request)).await;
            match entered.and(answer) {
                Ok(answer) => self.require(&session, &check).await.map(|()| {
                    self.server.confirm(shard, asked_at);
                    answer
                }),
                failed => failed,
            }
        };
        match outcome {
            Ok(answer) => {
                session.note_path(Some(self.scope));
                session.give_back();
                Ok(answer)
            }
            Err(error) => Err(self.diagnose(session, error, "").await),
        }
    }

    /// One statement as a transaction, in two round trips.
    pub async fn write(self, request: Request<'_>) -> Result<Answer, Failure> {
        let session = self.server.check_out(self.limit).await?;
        let (begun, answer) = join(self.begin(&session), session.run(self.scope, request)).await;
        self.finish(session, begun.and(answer)).await
    }

    pub async fn transact<T, F: Future<Output = Result<T>>>(
        self,
        work: &mut impl FnMut(Transaction) -> F,
    ) -> Result<T, Failure> {
        let session = Arc::new(self.server.check_out(self.limit).await?);
        let outcome = match self.begin(&session).await {
            Ok(()) => work(Transaction::new(Arc::clone(&session), self.scope)).await,
            Err(error) => Err(error),
        };
        let session = Arc::into_inner(session).ok_or_else(|| {
            Error::abort("the Transaction outlived its closure, and is not committed")
        })?;
        self.finish(session, outcome).await
    }

    async fn begin(self, session: &Checkout) -> Result<()> {
        // A rollback would undo our SET.
        session.note_path(None);
        let isolation = match self.isolation {
            None => "",
            Some(IsolationLevel::ReadCommitted | IsolationLevel::ReadUncommitted) => {
                "ISOLATION LEVEL READ COMMITTED"
            }
            Some(IsolationLevel::RepeatableRead) => "ISOLATION LEVEL REPEATABLE READ",
            Some(_) => "ISOLATION LEVEL SERIALIZABLE",
        };
        let sql = format!(
            "BEGIN READ WRITE {isolation}; {}; SET LOCAL shardid.default_shard = {}; {}",
            session.set_path(self.scope),
            self.scope.shard(),
            self.find_shard()
        );
        self.require(session, &sql).await
    }

    async fn finish<T>(self, session: Checkout, outcome: Result<T>) -> Result<T, Failure> {
        let error = match outcome {
            Ok(value) => {
                // The query also fails in a transaction that has failed, which COMMIT would roll back in silence.
                // The SET is for a transaction that has run RESET ALL.
                let commit = format!(
                    "SELECT {}; SET default_transaction_read_only = on; COMMIT",
                    self.proof_of_schema()
                );
                let is_sent = !session.client.is_closed();
                match session.client.batch_execute(&commit).await.map_err(Error::from) {
                    Ok(()) => {
                        session.give_back();
                        return Ok(value);
                    }
                    Err(error) if !is_sent || error.is_refusal_to_commit() => error,
                    Err(Error::Database(cause)) => return Err(Error::CommitUnknown(cause).into()),
                    Err(error) => error,
                }
            }
            Err(error) => error,
        };
        Err(self.diagnose(session, error, "ROLLBACK;").await)
    }

    /// A missing table may be a typing error or a move. The server's own map tells which.
    async fn diagnose(self, session: Checkout, error: Error, tidying: &str) -> Failure {
        let is_served = session.finds_row(&format!("{tidying} SELECT {}", self.in_own_map())).await;
        let is_outdated = session.has_met_outdated_statement();
        if is_served.is_ok() {
            session.give_back();
        }
        let remedy = match (&error, is_served) {
            (Error::Aborted(_) | Error::CommitUnknown(_), Ok(true) | Err(_)) => Remedy::None,
            (Error::CommitUnknown(_), _) => Remedy::None,
            (Error::NotServed(_), _) | (_, Ok(false)) => Remedy::ReloadMap,
            _ if error.is_outage() => Remedy::ReloadMap,
            _ if error.is_of_class(&["40001", "40P01"]) => Remedy::Pause,
            _ if is_outdated => Remedy::Repeat,
            _ => Remedy::None,
        };
        if remedy == Remedy::ReloadMap {
            self.server.doubt(self.scope.shard());
        }
        Failure { error, remedy }
    }

    async fn require(self, session: &Checkout, sql: &str) -> Result<()> {
        let not_served = || Error::NotServed(self.server.place.name.clone());
        session.finds_row(sql).await?.then_some(()).ok_or_else(not_served)
    }

    /// A query that has a row only if the server has the shard, and this role can use it.
    fn find_shard(self) -> String {
        format!("SELECT {} {}", self.proof_of_schema(), self.in_own_map())
    }

    /// An expression that raises unless the schema is there, and this role can use it.
    fn proof_of_schema(self) -> String {
        match self.scope {
            Scope::Schema(shard) if self.server.place.role != Role::CitusWorker => {
                format!("'{}.next_id()'::regprocedure", shard.schema_name())
            }
            _ => String::new(),
        }
    }

    fn in_own_map(self) -> String {
        match self.scope {
            // A worker has no map, and answers for any of Citus's schemas.
            Scope::Schema(shard) if self.server.place.role == Role::CitusWorker => {
                format!(
                    "WHERE has_schema_privilege(to_regnamespace('{}'), 'USAGE')",
                    shard.schema_name()
                )
            }
            Scope::Schema(shard) => format!(
                "FROM shardid.shard_map WHERE shard = {shard} AND server = 'local' AND state = 'active'"
            ),
            Scope::Unsharded => {
                "WHERE NOT EXISTS (SELECT FROM shardid.shard_map WHERE shard = 0)".into()
            }
        }
    }
}
