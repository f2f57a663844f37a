//! One server: its pool, and what it has lately confirmed.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use deadpool::managed::{Object, Pool, PoolError, QueueMode};
use shardid_core::id::Shard;
use tokio::sync::watch;

use super::ClusterOptions;
use super::catalog::Place;
use super::connector::Connector;
use super::session::Session;
use crate::error::{Error, Result};
use crate::settings::Settings;

/// How long reads rely on a server's word that it has a shard.
const CONFIRMATION_LASTS: Duration = Duration::from_secs(1);
const SURVEY_LASTS: Duration = Duration::from_secs(10);

pub struct Server {
    pub place: Place,
    pool: Pool<Connector>,
    is_abandoned: watch::Sender<bool>,
    knowledge: Mutex<Knowledge>,
}

#[derive(Default)]
struct Knowledge {
    confirmed_at: HashMap<Shard, Instant>,
    surveyed_at: Option<Instant>,
    /// Whether every name in a shard's schema is missing from the shared ones. Then a statement
    /// fails if its shard has left, where it might otherwise read `public.photos`.
    names_are_distinct: bool,
}

impl Server {
    pub fn new(place: Place, coordinator: &Settings, options: &ClusterOptions) -> Self {
        let is_abandoned = watch::Sender::new(false);
        let connector = Connector::new(&place, coordinator, options, is_abandoned.subscribe());
        // The connection used last has the most statements prepared.
        let pool = Pool::builder(connector).max_size(options.pool_size).queue_mode(QueueMode::Lifo);
        let pool = pool.build().expect("a pool with no timeouts needs no runtime");
        Self { place, pool, is_abandoned, knowledge: Mutex::default() }
    }

    pub async fn check_out(&self, limit: Duration) -> Result<Checkout> {
        match tokio::time::timeout(limit, self.pool.get()).await {
            Ok(Ok(session)) => {
                let settings = Arc::clone(&self.pool.manager().settings);
                Ok(Checkout { session: Some(session), settings })
            }
            Ok(Err(PoolError::Backend(error))) => Err(error),
            _ if self.pool.status().size < self.pool.status().max_size => Err(Error::Connect {
                address: self.pool.manager().settings.to_string(),
                cause: None,
            }),
            _ => Err(Error::PoolBusy(self.place.name.clone())),
        }
    }

    /// Closes every connection, even one that is waiting for an answer.
    pub fn abandon(&self) {
        self.is_abandoned.send_replace(true);
    }

    /// Whether a read can go ahead without asking if the shard is here.
    pub async fn is_known_to_serve(&self, shard: Shard, session: &Session) -> Result<bool> {
        if self.takes_turn_to_survey() {
            session.note_path(None);
            let is_shared = session.finds_row(&find_shared_name(&session.shared_schemas)).await;
            self.knowledge().names_are_distinct = matches!(is_shared, Ok(false));
            is_shared?;
        }
        let knowledge = self.knowledge();
        let is_fresh = |at: &Instant| at.elapsed() < CONFIRMATION_LASTS;
        Ok(knowledge.names_are_distinct && knowledge.confirmed_at.get(&shard).is_some_and(is_fresh))
    }

    pub fn confirm(&self, shard: Shard, asked_at: Instant) {
        self.knowledge().confirmed_at.insert(shard, asked_at);
    }

    pub fn doubt(&self, shard: Shard) {
        self.knowledge().confirmed_at.remove(&shard);
    }

    fn takes_turn_to_survey(&self) -> bool {
        let mut knowledge = self.knowledge();
        let is_due = knowledge.surveyed_at.is_none_or(|at| at.elapsed() >= SURVEY_LASTS);
        if is_due {
            (knowledge.surveyed_at, knowledge.names_are_distinct) = (Some(Instant::now()), false);
        }
        is_due
    }

    fn knowledge(&self) -> MutexGuard<'_, Knowledge> {
        self.knowledge.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Every shard has a `next_id`, which no read can call.
fn find_shared_name(shared_schemas: &str) -> String {
    format!(
        "SET search_path = {shared_schemas};
         WITH shared AS (SELECT oid FROM pg_namespace WHERE nspname = ANY (current_schemas(false))),
         namesakes (schema) AS (
             SELECT relnamespace FROM pg_class
             WHERE relname = ANY (ARRAY(SELECT relname FROM pg_class WHERE relnamespace IN (TABLE shared)))
             UNION SELECT pronamespace FROM pg_proc
             WHERE proname = ANY (ARRAY(SELECT proname FROM pg_proc WHERE pronamespace IN (TABLE shared) AND proname <> 'next_id')))
         SELECT FROM namesakes WHERE schema::regnamespace::text ~ '^shard_[0-9]{{4}}' LIMIT 1"
    )
}

/// A session that is in use. Only `give_back` returns it to the pool. If its future is dropped
/// instead, it may be anywhere in a transaction: its statement is cancelled, and it is closed.
pub struct Checkout {
    session: Option<Object<Connector>>,
    settings: Arc<Settings>,
}

impl Checkout {
    pub fn give_back(mut self) {
        self.session = None;
    }
}

impl Deref for Checkout {
    type Target = Session;

    fn deref(&self) -> &Session {
        self.session.as_ref().expect("it is there until it is given back")
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        let Some(session) = self.session.take().map(Object::take) else { return };
        if let (false, Ok(runtime)) =
            (session.client.is_closed(), tokio::runtime::Handle::try_current())
        {
            let (settings, token) = (Arc::clone(&self.settings), session.client.cancel_token());
            runtime.spawn(async move { settings.cancel(token).await });
        }
    }
}
