//! Keeping the map up to date. One task reloads it, so no query waits on a coordinator that is down.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hashlink::LruCache;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;

use super::ClusterOptions;
use super::catalog::Catalog;
use super::map::Map;
use crate::error::Result;
use crate::settings::Settings;

const RELOAD_INTERVAL: Duration = Duration::from_secs(10);
/// However many queries ask for a reload, the coordinator gets this much rest between two.
const REST: Duration = Duration::from_millis(20);

pub struct Directory {
    pub options: ClusterOptions,
    coordinator: Settings,
    map: watch::Sender<Arc<Map>>,
    /// Its lock makes reloads take turns, so the map never goes back.
    connection: tokio::sync::Mutex<Option<Client>>,
    reload_wanted: Notify,
    writers: Mutex<LruCache<String, ()>>,
}

impl Directory {
    pub async fn open(coordinator: Settings, options: ClusterOptions) -> Result<Self> {
        let coordinator = coordinator.primary_only();
        let client = coordinator.connect(drop).await?;
        let catalog = coordinator.in_time(Catalog::read(&client)).await?;
        Ok(Self {
            map: watch::Sender::new(Arc::new(Map::new(catalog, None, &coordinator, &options))),
            connection: Some(client).into(),
            reload_wanted: Notify::new(),
            writers: LruCache::new(1024).into(),
            coordinator,
            options,
        })
    }

    pub fn map(&self) -> Arc<Map> {
        Arc::clone(&self.map.borrow())
    }

    pub async fn reload(&self) -> Result<()> {
        let mut connection = self.connection.lock().await;
        let client = match connection.take().filter(|client| !client.is_closed()) {
            Some(client) => client,
            None => self.coordinator.connect(drop).await?,
        };
        let catalog = self.coordinator.in_time(Catalog::read(&client)).await?;
        *connection = Some(client);
        let old = self.map();
        if catalog != old.catalog {
            let new = Arc::new(Map::new(catalog, Some(&old), &self.coordinator, &self.options));
            self.map.send_replace(Arc::clone(&new));
            old.abandon_replaced(&new);
        }
        Ok(())
    }

    pub async fn follow(self: Arc<Self>) {
        loop {
            _ = timeout(RELOAD_INTERVAL, self.reload_wanted.notified()).await;
            // Whoever needs a newer map reports the error that made it ask.
            _ = self.reload().await;
            sleep(REST).await;
        }
    }

    pub fn ask_for_reload(&self) {
        self.reload_wanted.notify_one();
    }

    /// Waits for another map than `stale`, but no longer than `pause`.
    pub async fn await_change(&self, stale: &Arc<Map>, pause: Duration) {
        self.ask_for_reload();
        let mut changes = self.map.subscribe();
        _ = timeout(pause, changes.wait_for(|map| !Arc::ptr_eq(map, stale))).await;
    }

    /// The statements that look like reads, and have turned out to write or lock.
    pub fn writers(&self) -> MutexGuard<'_, LruCache<String, ()>> {
        self.writers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
