//! What a move's target does in its own backend.

use shardid_core::id::Shard;

use crate::catalog::{self, Placement};
use crate::cluster::migrations::Migration;
use crate::cluster::{foreign, shards};
use crate::error::{Error, WRONG_STATE};
use crate::pg::failure::attempt;
use crate::spi::{self, quote_identifier, quote_literal};

/// A script may mint, so this database owns the shard while they run. Nobody else ever sees that.
pub fn build(shard: Shard, history: &[Migration]) {
    if shards::has_schema(shard) {
        Error::new(WRONG_STATE, format!("schema {} already exists", shard.schema_name()))
            .hint("It is not the shard. Rename it or drop it.")
            .raise();
    }
    let elsewhere = Placement::of(shard).unwrap_or_else(|| catalog::unknown_shard(shard).raise());
    shards::create(shard, None, history);
    shards::place(shard, &elsewhere.server, &elsewhere.state);
}

/// The identity of the database that a connection string leads to. The caller rolls back.
pub fn probe(connection: &str) -> Option<String> {
    foreign::install_extensions();
    let query = format!(
        "SELECT identity FROM {}.dblink($1, 'SELECT shardid.node_identity()') AS found(identity text)",
        foreign::dblink_schema()
    );
    spi::text(&query, &[connection.into()])
}

/// The subscription is left disabled. `as_owner` is needed to write past forced row security.
pub fn subscribe(name: &str, connection: &str, as_owner: bool) {
    let (name, connection) = (quote_identifier(name), quote_literal(connection));
    // Before PostgreSQL 16 there is no other way, and no such option.
    let runner = if as_owner && pgrx::pg_sys::PG_MAJORVERSION_NUM >= 16 {
        ", run_as_owner = true"
    } else {
        ""
    };
    let create = format!(
        "CREATE SUBSCRIPTION {name} CONNECTION {connection} PUBLICATION {name}
         WITH (create_slot = false, enabled = false{runner})"
    );
    // Raised anew, an error no longer quotes the statement.
    attempt(|| spi::run(&create, &[])).unwrap_or_else(|failure| failure.raise());
}
