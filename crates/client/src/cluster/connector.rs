//! Opening a session for a pool, and checking where it has arrived.

use std::pin::pin;
use std::sync::Arc;

use deadpool::managed::{self, Metrics, RecycleResult};
use futures_util::future::select;
use tokio::sync::watch;
use tokio_postgres::Client;

use super::ClusterOptions;
use super::catalog::{Place, Role};
use super::session::Session;
use crate::error::{Error, Result};
use crate::settings::Settings;

/// A pooler refuses or drops this. It could part a `SET` from its statement, which would then run on another shard.
const SESSION_MARK: &str = "shardid_client.session=own";

pub struct Connector {
    pub settings: Arc<Settings>,
    place: Place,
    prepared_statements: usize,
    is_abandoned: watch::Receiver<bool>,
}

impl managed::Manager for Connector {
    type Type = Session;
    type Error = Error;

    async fn create(&self) -> Result<Session> {
        let (client, connection) = self.settings.open().await.map_err(|error| {
            let is_poolers = error.as_db_error().is_some_and(|it| it.code().code() == "08P01");
            if is_poolers { self.is_pooler() } else { error }
        })?;
        let mut is_abandoned = self.is_abandoned.clone();
        tokio::spawn(async move {
            let abandoned = async {
                if is_abandoned.wait_for(|it| *it).await.is_err() {
                    std::future::pending::<()>().await;
                }
            };
            select(pin!(connection), pin!(abandoned)).await;
        });
        let shared_schemas = self.settings.in_time(self.greet(&client)).await?;
        Ok(Session::new(client, shared_schemas, self.prepared_statements))
    }

    async fn recycle(&self, session: &mut Session, _: &Metrics) -> RecycleResult<Error> {
        if session.client.is_closed() {
            Err(managed::RecycleError::message("closed"))
        } else {
            Ok(())
        }
    }
}

impl Connector {
    pub fn new(
        place: &Place,
        coordinator: &Settings,
        options: &ClusterOptions,
        is_abandoned: watch::Receiver<bool>,
    ) -> Self {
        let settings = match (options.servers.get(&place.name), &place.role) {
            (Some(own), _) => own.clone(),
            (None, Role::Coordinator) => coordinator.clone(),
            _ => coordinator.at(place.host.as_deref(), place.port, place.dbname.as_deref()),
        };
        Self {
            settings: Arc::new(settings.primary_only().starting_with(SESSION_MARK)),
            place: place.clone(),
            prepared_statements: options.prepared_statements,
            is_abandoned,
        }
    }

    /// Checks which database this is, and makes it read only, so that a statement outside our
    /// transactions is always safe to repeat. Returns the shared schemas.
    async fn greet(&self, client: &Client) -> Result<String> {
        const GREETING: &str = "
            SELECT to_regclass('shardid.membership') IS NOT NULL AS is_extension,
                   to_regprocedure('shardid_plain.home()') IS NOT NULL AS is_plain,
                   set_config('default_transaction_read_only', 'on', false)";
        const OF_EXTENSION: &str = "
            SELECT extnamespace::regnamespace::text AS home, cluster, server
            FROM pg_extension LEFT JOIN shardid.membership ON true WHERE extname = 'shardid'";
        const OF_PLAIN: &str = "SELECT shardid_plain.home()::text, NULL AS cluster, NULL AS server";

        // A pooler's connection serves others next, so nothing is set until this is known.
        let is_direct = "SELECT WHERE current_setting('shardid_client.session', true) = 'own'";
        if client.query_typed_opt(is_direct, &[]).await?.is_none() {
            return Err(self.is_pooler());
        }
        let greeting = client.query_typed_one(GREETING, &[]).await?;
        let about = match (greeting.try_get("is_extension")?, greeting.try_get("is_plain")?) {
            (true, _) => client.query_typed_one(OF_EXTENSION, &[]).await?,
            (_, true) => client.query_typed_one(OF_PLAIN, &[]).await?,
            _ => return Err(self.is_another()),
        };
        if let Role::DataServer { cluster: Some(cluster) } = &self.place.role {
            let found = (about.try_get("cluster")?, about.try_get("server")?);
            if found != (Some(cluster.as_str()), Some(self.place.name.as_str())) {
                return Err(self.is_another());
            }
        }
        Ok(match about.try_get("home")? {
            "public" => "public".into(),
            home => format!("{home}, public"),
        })
    }

    fn is_pooler(&self) -> Error {
        Error::Unsuitable(format!(
            "{} is a pooler, through which a statement could reach the wrong shard\n\
             HINT: Give the server's own address. A Cluster has its own pools.",
            self.settings
        ))
    }

    fn is_another(&self) -> Error {
        Error::Unsuitable(format!(
            "{} is another database than server \"{}\"\n\
             HINT: Correct its address in the map, or give this machine's way to it in ClusterOptions::servers.",
            self.settings, self.place.name
        ))
    }
}
