//! The connections to a move's source and target. This database too is reached over one: a
//! step's own transaction must hold nothing that replication waits for.

use std::ops::Deref;

use shardid_core::server::ServerName;

use super::group::Group;
use crate::cluster::rpc::{Connection, foreign};

/// Both ends must print a value alike, and read `pg_dump`'s strings. Once `deadlock_timeout` has
/// passed, a lock request cancels the autovacuum that is in its way.
const SETTINGS: &str = "
    SET timezone = 'UTC'; SET datestyle = 'ISO, YMD'; SET intervalstyle = postgres; SET extra_float_digits = 3;
    SET bytea_output = hex; SET lc_monetary = 'C'; SET quote_all_identifiers = off; SET row_security = off;
    SET standard_conforming_strings = on; SET jit = off; SET deadlock_timeout = '30ms'; SET lock_timeout = 0";

/// The first half of an advisory lock's key, of which the group's first shard is the second.
const LOCK_CLASS: i32 = i32::from_be_bytes(*b"shrd");

pub struct Endpoint {
    pub name: ServerName,
    connection: Connection,
}

impl Endpoint {
    pub fn major_version(&self) -> i64 {
        self.row("SELECT current_setting('server_version_num')::bigint / 10000", &[])
    }

    /// How another server connects to this one, with these settings and none of its timeouts.
    pub fn options(&self, settings: &str) -> Vec<(String, String)> {
        const UNLIMITED: &str =
            "-c statement_timeout=0 -c lock_timeout=0 -c idle_in_transaction_session_timeout=0";
        let newer = if self.major_version() >= 17 { "-c transaction_timeout=0" } else { "" };
        let mut options = foreign::connection_options(&self.name);
        if let Some((_, own)) = options.iter_mut().rfind(|(name, _)| name == "options") {
            *own = [own, settings, UNLIMITED, newer].join(" ");
        }
        options
    }
}

impl Deref for Endpoint {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

pub fn source(group: &Group) -> Endpoint {
    connect_exclusively(group, group.source())
}

pub fn target(group: &Group) -> Endpoint {
    connect_exclusively(group, group.target())
}

pub fn both(group: &Group) -> (Endpoint, Endpoint) {
    (source(group), target(group))
}

/// A coordinator that died may have left a statement running, which must not commit after ours.
/// Steps take turns, so whoever still holds the lock after a moment is such a leftover.
fn connect_exclusively(group: &Group, server: &ServerName) -> Endpoint {
    let (connection, shard) = (Connection::separate(server), group.first().shard);
    if !connection.holds("SELECT current_setting('is_superuser') = 'on'", &[]) {
        group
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
    Endpoint { name: server.clone(), connection }
}
