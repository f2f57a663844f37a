//! What a move's target does in its own backend.

use shardid_pg::error::OrRaise;
use shardid_pg::spi::{quote_identifier, quote_literal};

use crate::cluster::rpc::{Connection, calls, foreign};

/// The identity of the database that a connection string leads to. The caller rolls back.
pub fn probe(connection_string: &str) -> String {
    foreign::install_extensions();
    shardid_remote::scope(|| {
        let link = shardid_remote::open_address("the source", connection_string).or_raise();
        Connection::Remote(link).call(&calls::identity())
    })
}

/// The subscription is left disabled. It does not stream, or it would hold locks for open transactions.
/// `as_owner` is needed to write past forced row security.
pub fn subscribe(name: &str, connection_string: &str, as_owner: bool) {
    let (name, connection) = (quote_identifier(name), quote_literal(connection_string));
    // Before PostgreSQL 16 there is no other way, and no such option.
    let runner = if as_owner && pgrx::pg_sys::PG_MAJORVERSION_NUM >= 16 {
        ", run_as_owner = true"
    } else {
        ""
    };
    foreign::run_with_secret(&format!(
        "CREATE SUBSCRIPTION {name} CONNECTION {connection} PUBLICATION {name}
         WITH (create_slot = false, enabled = false, streaming = off{runner})"
    ));
}
