//! Telling whether an address leads to the database that it should.

use shardid_core::server::ServerName;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::row;

use crate::dblink::PLANS;
use crate::link::Link;

const INSTANCE: &str = "
    SELECT concat_ws('/', extract(epoch FROM pg_postmaster_start_time()), current_setting('port'), current_database())";
const MEMBERSHIP: &str = "SELECT cluster, server FROM shardid.membership";

/// Tells this running database from every other, even a copy of it.
pub fn of_this_instance() -> String {
    row::only(PLANS.query(INSTANCE, &[]))
}

/// Tells one server of one cluster from all others. It outlasts a restart or a failover.
pub fn of_member(cluster: &str, server: &ServerName) -> String {
    format!("server \"{server}\" of cluster {cluster}")
}

/// `found` is what the database is instead, if it is in a cluster.
pub fn mismatch(found: Option<&str>) -> Error {
    Error::new(WRONG_STATE, "its address leads to another database")
        .detail(format!("That one is {}.", found.unwrap_or("in no cluster")))
}

pub(crate) fn verify(link: &Link, server: &ServerName) -> Result<(), Error> {
    let found: Option<(String, ServerName)> = link.query(MEMBERSHIP, &[])?.pop();
    let found = found.map(|(cluster, name)| of_member(&cluster, &name));
    let is_expected = if server.is_local() {
        link.query::<String>(INSTANCE, &[])? == [of_this_instance()]
    } else {
        let here: Option<(String, ServerName)> = PLANS.query(MEMBERSHIP, &[]).pop();
        here.is_some_and(|(cluster, _)| found == Some(of_member(&cluster, server)))
    };
    if is_expected { Ok(()) } else { Err(link.blame(mismatch(found.as_deref()))) }
}
