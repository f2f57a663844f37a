//! Where a shard lives.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::session;

use crate::catalog::{Config, Placement, citus, map};
use crate::citus::schemas;
use crate::cluster::rpc::foreign::{self, Address};

pub struct Location {
    /// `None` for shard 0 on its built-in generator.
    pub schema_name: Option<String>,
    pub server: ServerName,
    pub address: Address,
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
    if let Some((host, port)) = schemas::node_of(shard) {
        let server = ServerName::new(format!("{host}:{port}"));
        let address =
            Address { host: Some(host), port: Some(port), dbname: Some(session::database_name()) };
        return Location { schema_name: Some(shard.schema_name()), server, address };
    }
    citus::require_no_worker(&format!("locate shard {shard}"));
    let (schema_name, server) = match Placement::of(shard) {
        Some(placement) => (Some(shard.schema_name()), placement.server),
        None if shard == Shard::ZERO => (None, ServerName::LOCAL),
        None => map::unknown_shard(shard).raise(),
    };
    Location { schema_name, address: foreign::address_of(&server), server }
}
