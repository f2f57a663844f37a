//! Where a shard lives.

use shardid_core::id::Shard;

use crate::catalog::{self, Config, LOCAL, Placement};
use crate::error::{Error, WRONG_STATE};
use crate::spi;

pub struct Location {
    /// `None` for shard 0 on its built-in generator.
    pub schema_name: Option<String>,
    pub server: String,
    pub address: Address,
}

#[derive(Default)]
pub struct Address {
    pub host: Option<String>,
    pub port: Option<i32>,
    pub dbname: Option<String>,
}

#[inline]
pub fn shard_for(key: i64) -> Shard {
    Config::cached().shard_count.and_then(|count| Shard::for_key(key, count)).unwrap_or_else(|| {
        Error::new(WRONG_STATE, format!("cannot place key {key}: the shard count is not fixed yet"))
            .hint("Choose it once, as in: CALL shardid.create_shards(2000);")
            .raise()
    })
}

pub fn locate(shard: Shard) -> Location {
    let (schema_name, server) = match Placement::of(shard) {
        Some(placement) => (Some(shard.schema_name()), placement.server),
        None if shard == Shard::ZERO => (None, LOCAL.into()),
        None => catalog::unknown_shard(shard).raise(),
    };
    Location { schema_name, address: address_of(&server), server }
}

pub fn address_of(server: &str) -> Address {
    const HERE: &str = "
        SELECT coalesce(local_host, '127.0.0.1') AS host,
               coalesce(local_port, current_setting('port')::integer) AS port,
               current_database()::text AS dbname
        FROM (SELECT) AS defaults LEFT JOIN shardid.config ON true";
    const ELSEWHERE: &str = "
        SELECT options ->> 'host' AS host, (options ->> 'port')::integer AS port, options ->> 'dbname' AS dbname
        FROM (SELECT jsonb_object_agg(option_name, option_value) AS options
              FROM pg_foreign_server, pg_options_to_table(srvoptions)
              WHERE srvname = $1) AS server";
    let read = |row: &spi::Row| Address {
        host: row.nullable_text("host"),
        port: row.nullable("port"),
        dbname: row.nullable_text("dbname"),
    };
    spi::select(if server == LOCAL { HERE } else { ELSEWHERE }, &[server.into()], read)
        .pop()
        .unwrap_or_default()
}
