//! One pooled connection, and the statements that it has prepared.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures_util::TryStreamExt;
use hashlink::LruCache;
use shardid_core::id::Shard;
use tokio_postgres::{Client, Row, SimpleQueryMessage, Statement};

use super::Parameters;
use crate::error::{Error, Result};

/// Where unqualified names are found first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    Schema(Shard),
    /// Shard 0 while it has no schema.
    Unsharded,
}

impl Scope {
    pub fn shard(self) -> Shard {
        match self {
            Self::Schema(shard) => shard,
            Self::Unsharded => Shard::ZERO,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub sql: &'a str,
    pub parameters: Parameters<'a>,
    pub wanted: Wanted,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    AnyRows,
    OneRow,
    OneRowAtMost,
}

pub struct Answer {
    pub rows: Vec<Row>,
    pub affected: u64,
}

impl Answer {
    pub fn only_row(mut self) -> Result<Row> {
        self.rows.pop().ok_or(Error::RowCount(0))
    }
}

pub struct Session {
    pub client: Client,
    /// What follows a shard's schema on the path: that of shardid's functions, and `public`.
    pub shared_schemas: String,
    /// One for each shard, since PostgreSQL plans a statement anew whenever the path has changed.
    /// Dropping one closes it on the server.
    statements: Mutex<LruCache<(Scope, String), Statement>>,
    met_outdated_statement: AtomicBool,
    /// Whose path it has, where that is certain.
    path: Mutex<Option<Scope>>,
}

impl Session {
    pub fn new(client: Client, shared_schemas: String, capacity: usize) -> Self {
        let statements = LruCache::new(capacity).into();
        Self {
            client,
            shared_schemas,
            statements,
            met_outdated_statement: false.into(),
            path: None.into(),
        }
    }

    /// Returns what was noted before.
    pub fn note_path(&self, scope: Option<Scope>) -> Option<Scope> {
        std::mem::replace(&mut self.path.lock().unwrap_or_else(PoisonError::into_inner), scope)
    }

    pub fn set_path(&self, scope: Scope) -> String {
        match scope {
            Scope::Schema(shard) => {
                format!("SET search_path = {}, {}", shard.schema_name(), self.shared_schemas)
            }
            Scope::Unsharded => format!("SET search_path = {}", self.shared_schemas),
        }
    }

    /// Runs statements of our own, and says whether any returned a row.
    pub async fn finds_row(&self, sql: &str) -> Result<bool> {
        let messages = self.client.simple_query(sql).await?;
        Ok(messages.iter().any(|message| matches!(message, SimpleQueryMessage::Row(_))))
    }

    /// The path must be that of `scope` by the time that the server gets to this.
    pub async fn run(&self, scope: Scope, request: Request<'_>) -> Result<Answer> {
        let key = (scope, request.sql.to_owned());
        let cached = self.statements().get(&key).cloned();
        let was_cached = cached.is_some();
        let statement = match cached {
            Some(statement) => statement,
            None => {
                let statement = self.client.prepare(request.sql).await?;
                self.statements().insert(key, statement.clone());
                statement
            }
        };
        let outcome = self.execute(&statement, request).await;
        if outcome.as_ref().is_err_and(may_come_of_migration) {
            self.forget(scope);
            self.met_outdated_statement.fetch_or(was_cached, Relaxed);
        }
        outcome
    }

    /// Whether a statement has failed, since this was last asked, that may work once it is prepared again.
    pub fn has_met_outdated_statement(&self) -> bool {
        self.met_outdated_statement.swap(false, Relaxed)
    }

    async fn execute(&self, statement: &Statement, request: Request<'_>) -> Result<Answer> {
        let stream = self.client.query_raw(statement, request.parameters.iter().copied()).await?;
        let (mut stream, mut rows) = (std::pin::pin!(stream), Vec::new());
        while let Some(row) = stream.try_next().await? {
            rows.push(row);
        }
        match (request.wanted, rows.len()) {
            (Wanted::OneRow, count @ (0 | 2..)) | (Wanted::OneRowAtMost, count @ 2..) => {
                Err(Error::RowCount(count))
            }
            _ => Ok(Answer { rows, affected: stream.rows_affected().unwrap_or(0) }),
        }
    }

    fn forget(&self, scope: Scope) {
        let mut statements = self.statements();
        let keys = statements.iter().map(|(key, _)| key).filter(|key| key.0 == scope);
        for key in Vec::from_iter(keys.cloned()) {
            statements.remove(&key);
        }
    }

    fn statements(&self) -> MutexGuard<'_, LruCache<(Scope, String), Statement>> {
        self.statements.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A prepared statement keeps the types of its columns and parameters. When they have changed, the
/// server refuses it, or the driver refuses a value.
fn may_come_of_migration(error: &Error) -> bool {
    let is_drivers = matches!(error, Error::Database(it) if it.code().is_none() && !it.is_closed());
    is_drivers || error.is_of_class(&["0A", "42", "XX"])
}
