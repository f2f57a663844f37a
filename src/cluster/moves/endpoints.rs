//! The connections to a move's source and target. This database too is reached over one: a
//! step's own transaction must hold nothing that replication waits for.

use shardid_core::server::ServerName;

use crate::catalog::Move;
use crate::cluster::rpc::Connection;

/// Both ends must print a value alike. Once `deadlock_timeout` has passed, a lock request cancels
/// the autovacuum that is in its way.
const SETTINGS: &str = "
    SET timezone = 'UTC'; SET datestyle = 'ISO, YMD'; SET intervalstyle = postgres; SET extra_float_digits = 3;
    SET bytea_output = hex; SET lc_monetary = 'C'; SET quote_all_identifiers = off; SET row_security = off;
    SET jit = off; SET deadlock_timeout = '30ms'";

/// The first half of an advisory lock's key, of which the shard is the second.
const LOCK_CLASS: i32 = i32::from_be_bytes(*b"shrd");

pub fn source(current: &Move) -> Connection {
    connect_exclusively(current, &current.source)
}

pub fn target(current: &Move) -> Connection {
    connect_exclusively(current, &current.target)
}

/// A coordinator that died may have left a statement running, which must not commit after ours.
/// Steps take turns, so whoever still holds the lock after a moment is such a leftover.
fn connect_exclusively(current: &Move, server: &ServerName) -> Connection {
    let (connection, shard) = (Connection::separate(server), current.shard);
    if !connection.holds("SELECT current_setting('is_superuser') = 'on'", &[]) {
        current
            .refusal(&format!("the login on server \"{server}\" is not a superuser"))
            .hint("Logical replication needs one. Give another login to shardid.add_server.")
            .raise();
    }
    let lock =
        format!("SET LOCAL lock_timeout = '1s'; SELECT pg_advisory_lock({LOCK_CLASS}, {shard})");
    while let Err(error) = connection.try_run(&format!("{lock}; {SETTINGS}")) {
        if !error.is_lock_conflict() {
            error.raise();
        }
        connection.run(&format!(
            "SELECT count(pg_terminate_backend(pid)) FROM pg_locks JOIN pg_database d ON d.oid = database
             WHERE (locktype, classid, objid, objsubid) = ('advisory', {LOCK_CLASS}, {shard}, 2)
               AND granted AND datname = current_database()"
        ));
    }
    connection
}
