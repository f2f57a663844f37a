//! Taking, renewing and releasing a lease in the database.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use shardid_core::layout::{Layout, Order, Widths};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use super::MinterOptions;
use crate::error::{Error, Result};
use crate::settings::Settings;

pub struct Terms {
    pub layout: Layout,
    pub node: i64,
    pub not_before_ms: i64,
    pub expiry: Expiry,
}

#[derive(Clone, Copy)]
pub struct Expiry {
    /// By the database's clock.
    pub unix_ms: i64,
    /// By ours. It counts from before the request, so it is no later.
    pub deadline: Instant,
}

pub struct Lease {
    settings: Settings,
    token: String,
    ttl: Duration,
}

impl Lease {
    pub async fn take(
        settings: Settings,
        pool: &str,
        options: &MinterOptions,
    ) -> Result<(Self, Terms)> {
        const LEASE: &str = "
            SELECT node, token::text, not_before, expires_at FROM shardid.lease_node($1, $2, $3 * interval '1 ms')";
        let (client, ttl) = (settings.connect(drop).await?, options.ttl);
        let (layout, row, asked) = settings
            .in_time(async {
                require_leases(&client).await?;
                // A pool with no layout is refused before it gives up a number.
                layout_of(&client, pool).await?;
                let asked = Instant::now();
                let values: [(&(dyn ToSql + Sync), Type); 3] = [
                    (&pool, Type::TEXT),
                    (&options.holder, Type::TEXT),
                    (&(ttl.as_millis() as f64), Type::FLOAT8),
                ];
                let row = client.query_typed_one(LEASE, &values).await?;
                // Only the lease has fixed the epoch.
                Ok((layout_of(&client, pool).await?, row, asked))
            })
            .await?;
        let terms = Terms {
            // For a pool that does not exist, `lease_node` has said so.
            layout: layout.ok_or_else(|| without_layout(pool))?,
            node: row.try_get::<_, i32>("node")?.into(),
            not_before_ms: unix_ms(&row, "not_before")?,
            expiry: Expiry { unix_ms: unix_ms(&row, "expires_at")?, deadline: asked + ttl },
        };
        Ok((Self { settings, token: row.try_get("token")?, ttl }, terms))
    }

    pub async fn renew(&self) -> Result<Expiry> {
        const RENEW: &str =
            "SELECT shardid.renew_lease($1::uuid, $2 * interval '1 ms') AS expires_at";
        let deadline = Instant::now() + self.ttl;
        let row = self.call(RENEW, self.ttl.as_millis() as f64).await?;
        Ok(Expiry { unix_ms: unix_ms(&row, "expires_at")?, deadline })
    }

    pub async fn release(&self, last_used_ms: i64) -> Result<()> {
        const RELEASE: &str = "SELECT shardid.release_lease($1::uuid, to_timestamp($2 / 1000))";
        self.call(RELEASE, last_used_ms as f64).await.map(drop)
    }

    /// On a new connection, so that a process holds none between renewals, and none goes stale.
    async fn call(&self, sql: &str, milliseconds: f64) -> Result<Row> {
        let client = self.settings.connect(drop).await?;
        let values: [(&(dyn ToSql + Sync), Type); 2] =
            [(&self.token, Type::TEXT), (&milliseconds, Type::FLOAT8)];
        let row = self.settings.in_time(async { Ok(client.query_typed_one(sql, &values).await?) });
        let row = row.await;
        // Lets the connection say goodbye before the runtime stands still.
        drop(client);
        tokio::task::yield_now().await;
        row
    }
}

async fn require_leases(client: &Client) -> Result<()> {
    const HAS_POOLS: &str = "
        SELECT FROM pg_attribute WHERE attrelid = to_regclass('shardid.node_pools') AND attname = 'layout'";
    let problem = "this database has no node pools with a layout\n\
        HINT: They need the shardid extension, of release 0.2.0 or later. The plain edition has none.";
    let found = client.query_typed_opt(HAS_POOLS, &[]).await?;
    found.map(drop).ok_or_else(|| Error::Unsuitable(problem.into()))
}

/// `None` if there is no such pool.
async fn layout_of(client: &Client, pool: &str) -> Result<Option<Layout>> {
    const LAYOUT: &str = "
        SELECT time_bits, node_bits, sequence_bits, field_order, epoch,
               (extract(epoch FROM time_unit) * 1000)::bigint AS unit_ms
        FROM shardid.node_pools AS pool LEFT JOIN shardid.layouts AS layout ON layout.name = pool.layout
        WHERE pool.name = $1";
    let name = pool.trim().to_lowercase();
    let Some(row) = client.query_typed_opt(LAYOUT, &[(&name, Type::TEXT)]).await? else {
        return Ok(None);
    };
    let order = row.try_get::<_, Option<&str>>("field_order")?.and_then(Order::parse);
    let order = order.ok_or_else(|| without_layout(pool))?;
    let bits = |column: &str| row.try_get(column).map(i32::cast_unsigned);
    let (time, node, sequence) = (bits("time_bits")?, bits("node_bits")?, bits("sequence_bits")?);
    let (unit_ms, epoch_ms) = (row.try_get("unit_ms")?, unix_ms(&row, "epoch")?);
    let layout = Layout::new(Widths { time, node, sequence }, order, unit_ms, epoch_ms);
    layout.map(Some).ok_or_else(|| without_layout(pool))
}

fn without_layout(pool: &str) -> Error {
    Error::Unsuitable(format!(
        "node pool \"{pool}\" has no layout, so its numbers are reserved nowhere\n\
         HINT: Repeat its shardid.create_node_pool with a layout, such as layout => 'hlc'."
    ))
}

fn unix_ms(row: &Row, column: &str) -> Result<i64> {
    Ok(unix_micros(row.try_get(column)?).div_euclid(1000))
}

#[inline]
pub fn unix_micros(time: SystemTime) -> i64 {
    let micros = |it: Duration| i64::try_from(it.as_micros()).unwrap_or(i64::MAX);
    time.duration_since(UNIX_EPOCH).map_or_else(|before| -micros(before.duration()), micros)
}
