//! Running each statement on the server that has its shard.
//!
//! `directory` keeps the `map`, which `catalog` reads. The map names a `server`, with a pool of
//! `session`s. `attempt` makes one try there, and `shard` repeats it for as long as that is safe.

mod attempt;
mod catalog;
mod connector;
mod directory;
mod map;
mod server;
mod session;
mod shard;
mod transaction;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::task::AbortHandle;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use self::directory::Directory;
pub use self::shard::Shard;
use self::shard::Target;
pub use self::transaction::Transaction;
use crate::error::{Error, Result};
use crate::id::Id;
use crate::key::Key;
use crate::settings::Settings;

/// The values of a statement's `$1`, `$2` and so on.
pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// The limits of a [`Cluster`].
#[derive(Clone, Debug)]
pub struct ClusterOptions {
    /// The most connections to each server: 10.
    pub pool_size: usize,
    /// The most statements that a connection keeps prepared: 1,024. One counts for each shard that it runs on.
    pub prepared_statements: usize,
    /// How many shards a query over all of them asks at once: 8.
    pub shards_at_once: usize,
    /// How long to go on retrying, or waiting for a connection: 30 seconds. It does not limit a
    /// running statement, which is for `statement_timeout`.
    pub retry_for: Duration,
    /// Whether reads go straight to Citus's workers: true. Turn it off if they cannot be reached from here.
    pub read_from_citus_workers: bool,
    /// How to reach a server, by its name in the map, where the coordinator's login at the map's address will not do.
    pub servers: HashMap<String, Settings>,
}

impl Default for ClusterOptions {
    fn default() -> Self {
        Self {
            pool_size: 10,
            prepared_statements: 1024,
            shards_at_once: 8,
            retry_for: Duration::from_secs(30),
            read_from_citus_workers: true,
            servers: HashMap::new(),
        }
    }
}

/// The map of shards, and a pool of connections for each server. Clones share both.
///
/// It follows moves and failovers, and goes on with the map that it has while the coordinator is down.
///
/// ```
/// use shardid_client::{Cluster, Id, Key, Settings};
/// # let database = shardid_harness::TestDatabase::create();
/// # database.connect().run("CALL shardid.create_shards(4)");
/// # database.connect().run("CALL shardid.migrate('photos',
/// #     'CREATE TABLE photos (id bigint PRIMARY KEY DEFAULT next_id(), caption text)')");
/// # let url = &format!("postgres://postgres@127.0.0.1:{}/{}", database.port, database.name);
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
///
/// let cluster = Cluster::connect(&Settings::from_url(url)?).await?;
///
/// let insert = "INSERT INTO photos (caption) VALUES ($1) RETURNING id";
/// let home = cluster.shard_for(Key::of_text("ada@example.com"));
/// let id: Id = home.query_one(insert, &[&"Sunrise"]).await?.get("id");
///
/// let edit = cluster.shard_of(id).transaction(|tx| async move {
///     let row = tx.query_one("SELECT caption FROM photos WHERE id = $1 FOR UPDATE", &[&id]).await?;
///     let louder = row.get::<_, &str>("caption").to_uppercase();
///     tx.execute("UPDATE photos SET caption = $2 WHERE id = $1", &[&id, &louder]).await
/// });
/// assert_eq!(edit.await?, 1);
///
/// let page = cluster.newest("SELECT id, caption FROM photos", &[], None, 20).await?;
/// assert_eq!(page.rows[0].get::<_, &str>("caption"), "SUNRISE");
/// # Ok::<(), shardid_client::Error>(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Cluster {
    directory: Arc<Directory>,
    _follower: Arc<AbortOnDrop>,
}

struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The newest rows of all shards.
#[derive(Debug)]
pub struct Page {
    /// Highest ID first.
    pub rows: Vec<Row>,
    /// The `before` of the next page, or `None` if this one was not full.
    pub next: Option<Id>,
}

impl Cluster {
    /// Reads the map from the coordinator, or from a single database. Every server gets the same login.
    pub async fn connect(coordinator: &Settings) -> Result<Self> {
        Self::connect_with(coordinator, ClusterOptions::default()).await
    }

    /// The same, with other options than the defaults.
    pub async fn connect_with(coordinator: &Settings, options: ClusterOptions) -> Result<Self> {
        if options.pool_size == 0 || options.shards_at_once == 0 {
            return Err(Error::Settings("pool_size and shards_at_once must be at least 1".into()));
        }
        let directory = Arc::new(Directory::open(coordinator.clone(), options).await?);
        let follower = tokio::spawn(Arc::clone(&directory).follow()).abort_handle();
        Ok(Self { directory, _follower: Arc::new(AbortOnDrop(follower)) })
    }

    /// The shard that an ID names.
    pub fn shard_of(&self, id: Id) -> Shard<'_> {
        self.shard(id.shard())
    }

    /// The shard of a key, as `shardid.shard_for` has it.
    pub fn shard_for(&self, key: Key) -> Shard<'_> {
        Shard::new(&self.directory, Target::Key(key))
    }

    /// A shard chosen evenly: for a new user or tenant.
    pub fn any_shard(&self) -> Shard<'_> {
        self.shard(self.directory.map().any_shard().number())
    }

    /// A shard by its number.
    pub fn shard(&self, number: i32) -> Shard<'_> {
        Shard::new(&self.directory, Target::Number(number))
    }

    /// Each shard's number and server, as last read.
    pub fn map(&self) -> Vec<(i32, String)> {
        let map = self.directory.map();
        map.routes().map(|(shard, route)| (shard.number(), route.home().name.clone())).collect()
    }

    /// The database's layout `default`, with which its IDs decode.
    pub fn layout(&self) -> crate::Layout {
        self.directory.map().layout()
    }

    /// Reads the map now. That also happens every 10 seconds, and whenever a server turns a shard away.
    pub async fn reload(&self) -> Result<()> {
        self.directory.reload().await
    }

    /// Runs a query on every shard, and returns each one's number and rows, in the shards' order.
    /// It may only read. Each shard has a snapshot of its own, and one that fails makes the call fail.
    pub async fn query_all(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<(i32, Vec<Row>)>> {
        let mut answers: Vec<_> = self.ask_all(sql, parameters).await.try_collect().await?;
        answers.sort_by_key(|(shard, _)| *shard);
        Ok(answers)
    }

    /// The `limit` rows of a query with the highest IDs below `before`, among all shards.
    ///
    /// The query has a column `id` with no repeats, and needs no `ORDER BY` or `LIMIT`. Each shard
    /// sends at most `limit` rows.
    pub async fn newest(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
        before: Option<Id>,
        limit: u32,
    ) -> Result<Page> {
        let (sql, taken) = (sql.trim_end().trim_end_matches(';'), parameters.len());
        let sql = format!(
            "SELECT * FROM ({sql}\n) AS page WHERE id <= ${}::bigint ORDER BY id DESC LIMIT ${}",
            taken + 1,
            taken + 2
        );
        let (highest, count) =
            (before.map_or(i64::MAX, |id| id.0.saturating_sub(1)), i64::from(limit));
        let parameters = [parameters, &[&highest, &count]].concat();

        let mut answers = self.ask_all(&sql, &parameters).await;
        let mut newest: Vec<(Id, Row)> = Vec::new();
        while let Some((_, rows)) = answers.try_next().await? {
            for row in rows {
                newest.push((row.try_get("id")?, row));
            }
            newest.sort_by_key(|(id, _)| std::cmp::Reverse(*id));
            newest.truncate(limit as usize);
        }
        let next = newest.last().map(|(id, _)| *id).filter(|_| newest.len() == limit as usize);
        Ok(Page { rows: newest.into_iter().map(|(_, row)| row).collect(), next })
    }

    async fn ask_all<'a>(
        &'a self,
        sql: &'a str,
        parameters: Parameters<'a>,
    ) -> impl Stream<Item = Result<(i32, Vec<Row>)>> + 'a {
        if !self.directory.map().is_complete() {
            // A shard may have been created since. Without the coordinator, none was.
            _ = self.reload().await;
        }
        let shards: Vec<i32> = self.directory.map().shards().map(|it| it.number()).collect();
        let ask = move |number| async move {
            Ok((number, self.shard(number).read_only(sql, parameters).await?))
        };
        stream::iter(shards).map(ask).buffer_unordered(self.directory.options.shards_at_once)
    }
}
