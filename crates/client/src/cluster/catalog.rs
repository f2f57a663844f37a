//! What the coordinator says of the cluster, in each edition.

use std::time::{SystemTime, UNIX_EPOCH};

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use tokio_postgres::{Client, Row};

use crate::error::{Error, Result};

#[derive(PartialEq)]
pub struct Catalog {
    pub epoch_ms: i64,
    pub shard_count: Option<i32>,
    pub holdings: Vec<(Place, Vec<Shard>)>,
}

/// A server. What its address leaves out is as the coordinator's.
#[derive(Clone, PartialEq)]
pub struct Place {
    pub name: String,
    pub role: Role,
    pub host: Option<String>,
    pub port: Option<i32>,
    pub dbname: Option<String>,
}

#[derive(Clone, PartialEq)]
pub enum Role {
    Coordinator,
    /// In the plain edition, a server does not know its cluster.
    DataServer {
        cluster: Option<String>,
    },
    /// It has the rows of some of the coordinator's shards, and cannot mint for them.
    CitusWorker,
}

impl Place {
    pub fn coordinator() -> Self {
        let name = ServerName::LOCAL.to_string();
        Self { name, role: Role::Coordinator, host: None, port: None, dbname: None }
    }
}

const EDITION: &str = "
    SELECT to_regclass('shardid.membership') IS NOT NULL AS is_extension,
           to_regprocedure('shardid_plain.shard_count()') IS NOT NULL AS is_plain,
           to_regclass('pg_catalog.pg_dist_schema') IS NOT NULL AS has_citus";

const OF_EXTENSION: &str = "
    SELECT shardid.epoch(), shard_count, cluster, server
    FROM (SELECT) AS defaults LEFT JOIN shardid.config ON true LEFT JOIN shardid.membership ON true";

const OF_PLAIN: &str =
    "SELECT shardid.epoch(), shardid_plain.shard_count(), NULL AS cluster, NULL AS server";

/// `locate` reads the map as last committed, so it may already know of a later owner.
const SERVERS: &str = "
    SELECT held.server AS name, shards, host, port, dbname, coalesce(found.server = held.server, true) AS agrees
    FROM (SELECT server, array_agg(shard ORDER BY shard) AS shards FROM shardid.shard_map GROUP BY server) AS held
    LEFT JOIN LATERAL shardid.locate(CASE WHEN held.server <> 'local' THEN shards[1]::bigint << 10 END) AS found ON true
    ORDER BY 1";

/// What `locate` says of each distributed shard, in one query.
const CITUS_WORKERS: &str = "
    SELECT nodename || ':' || nodeport AS name, nodename AS host, nodeport AS port, NULL AS dbname,
           array_agg(DISTINCT substr(nspname, 7)::integer) AS shards
    FROM pg_dist_schema AS s JOIN pg_namespace ON pg_namespace.oid = schemaid, LATERAL (
        SELECT nodename, nodeport
        FROM (SELECT logicalrelid FROM pg_dist_partition WHERE colocationid = s.colocationid LIMIT 1) AS one_table
        JOIN pg_dist_shard USING (logicalrelid) JOIN pg_dist_placement USING (shardid) JOIN pg_dist_node USING (groupid)
        WHERE groupid <> 0 AND noderole = 'primary' AND nodecluster = current_setting('citus.cluster_name')
        LIMIT 1) AS placed
    WHERE nspname ~ '^shard_[0-9]{4}$'
    GROUP BY nodename, nodeport ORDER BY 1";

impl Catalog {
    pub async fn read(client: &Client) -> Result<Self> {
        let edition = client.query_typed_one(EDITION, &[]).await?;
        let about = match (edition.try_get("is_extension")?, edition.try_get("is_plain")?) {
            (true, _) => client.query_typed_one(OF_EXTENSION, &[]).await?,
            (_, true) => client.query_typed_one(OF_PLAIN, &[]).await?,
            _ => {
                let problem = "this database does not have shardid\n\
                    HINT: Check its name, or run: CREATE EXTENSION shardid;";
                return Err(Error::Unsuitable(problem.into()));
            }
        };
        let own_name: Option<&str> = about.try_get("server")?;
        if let Some(name) = own_name.filter(|name| *name != ServerName::COORDINATOR.as_str()) {
            return Err(not_the_coordinator(&format!("data server \"{name}\"")));
        }

        let mut holdings = servers(client, about.try_get("cluster")?).await?;
        if edition.try_get("has_citus")? {
            const IS_WORKER: &str = "SELECT FROM pg_dist_local_group WHERE groupid <> 0";
            if client.query_typed_opt(IS_WORKER, &[]).await?.is_some() {
                return Err(not_the_coordinator("a Citus worker"));
            }
            // Citus's tables may have no statistics yet, and a scan of each for each schema is quadratic.
            client
                .batch_execute("BEGIN; SET LOCAL enable_seqscan = off; SET LOCAL jit = off")
                .await?;
            for row in client.query_typed(CITUS_WORKERS, &[]).await? {
                holdings.push(holding(&row, Role::CitusWorker)?);
            }
            client.batch_execute("COMMIT").await?;
        }
        let since = about.try_get::<_, SystemTime>("epoch")?.duration_since(UNIX_EPOCH);
        let epoch_ms = since.map_or_else(
            |before| -(before.duration().as_millis() as i64),
            |after| after.as_millis() as i64,
        );
        Ok(Self { epoch_ms, shard_count: about.try_get("shard_count")?, holdings })
    }
}

async fn servers(client: &Client, cluster: Option<String>) -> Result<Vec<(Place, Vec<Shard>)>> {
    let rows = loop {
        let rows = client.query_typed(SERVERS, &[]).await?;
        if rows.iter().all(|row| row.get("agrees")) {
            break rows;
        }
    };
    let role = |row: &Row| match row.get::<_, &str>("name") == ServerName::LOCAL.as_str() {
        true => Role::Coordinator,
        false => Role::DataServer { cluster: cluster.clone() },
    };
    rows.iter().map(|row| holding(row, role(row))).collect()
}

fn holding(row: &Row, role: Role) -> Result<(Place, Vec<Shard>)> {
    let place = Place {
        name: row.try_get("name")?,
        role,
        host: row.try_get("host")?,
        port: row.try_get("port")?,
        dbname: row.try_get("dbname")?,
    };
    let numbers: Vec<i32> = row.try_get("shards")?;
    Ok((place, numbers.into_iter().filter_map(|number| Shard::new(number.into())).collect()))
}

fn not_the_coordinator(what: &str) -> Error {
    Error::Unsuitable(format!(
        "this database is {what}\nHINT: Connect to the coordinator, which has the map."
    ))
}
