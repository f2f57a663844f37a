//! The statements of one transaction.

use std::sync::Arc;

use tokio_postgres::Row;

use super::Parameters;
use super::server::Checkout;
use super::session::{Answer, Request, Scope, Wanted};
use crate::error::Result;

/// What the closure of [`Shard::transaction`](super::Shard::transaction) gets. Savepoints are
/// yours to use, but leave `COMMIT`, `ROLLBACK` and the `search_path` alone.
pub struct Transaction {
    session: Arc<Checkout>,
    scope: Scope,
}

impl Transaction {
    pub(super) fn new(session: Arc<Checkout>, scope: Scope) -> Self {
        Self { session, scope }
    }

    /// Runs a statement, and returns its rows.
    pub async fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        Ok(self.run(sql, parameters, Wanted::AnyRows).await?.rows)
    }

    /// Runs a statement that returns exactly one row.
    pub async fn query_one(&self, sql: &str, parameters: Parameters<'_>) -> Result<Row> {
        self.run(sql, parameters, Wanted::OneRow).await?.only_row()
    }

    /// Runs a statement that returns one row or none.
    pub async fn query_opt(&self, sql: &str, parameters: Parameters<'_>) -> Result<Option<Row>> {
        Ok(self.run(sql, parameters, Wanted::OneRowAtMost).await?.rows.pop())
    }

    /// Runs a statement, and returns how many rows it affected.
    pub async fn execute(&self, sql: &str, parameters: Parameters<'_>) -> Result<u64> {
        Ok(self.run(sql, parameters, Wanted::AnyRows).await?.affected)
    }

    async fn run(&self, sql: &str, parameters: Parameters<'_>, wanted: Wanted) -> Result<Answer> {
        self.session.run(self.scope, Request { sql, parameters, wanted }).await
    }
}
