//! Telling whether an address leads to the database that it should.

use shardid_core::server::ServerName;
use shardid_core::term::Term;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::row;
use shardid_pg::subtransaction::attempt;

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

/// `found` is what the database is instead of `expected`, if it is in a cluster.
pub fn mismatch(expected: &str, found: Option<&str>) -> Error {
    // A member's identity ends with its cluster's name, and so with the term.
    if found.is_some_and(|found| Term::of(found).supersedes(Term::of(expected))) {
        return superseded();
    }
    Error::new(WRONG_STATE, "its address leads to another database")
        .detail(format!("That one is {}.", found.unwrap_or("in no cluster")))
}

pub fn superseded() -> Error {
    Error::new(WRONG_STATE, "another coordinator has taken over the cluster")
        .hint("Use that one. If its take-over was a mistake, run here: CALL shardid.take_over();")
}

/// Comes before connecting: a copy of a coordinator does not use the addresses that came with it.
pub(crate) fn require_own_address(server: &ServerName) -> Result<(), Error> {
    // Before the update from 0.1.0, a copy cannot be told.
    const CAN_TELL: &str = "SELECT to_regprocedure('shardid.require_own_server(text)') IS NOT NULL";
    if server.is_local() || !row::only::<bool>(PLANS.query(CAN_TELL, &[])) {
        return Ok(());
    }
    attempt(|| {
        _ = PLANS.query::<bool>("SELECT shardid.require_own_server($1) IS NULL", &[server.into()])
    })
}

pub fn verify_this_instance(link: &Link) -> Result<(), Error> {
    if link.query::<String>(INSTANCE, &[])? == [of_this_instance()] {
        return Ok(());
    }
    Err(link.blame(Error::new(WRONG_STATE, "its address leads to another database")))
}

pub(crate) fn verify(link: &Link, server: &ServerName) -> Result<(), Error> {
    if server.is_local() {
        return verify_this_instance(link);
    }
    let found: Option<(String, ServerName)> = link.query(MEMBERSHIP, &[])?.pop();
    let found = found.map(|(cluster, name)| of_member(&cluster, &name));
    let here: Option<(String, ServerName)> = PLANS.query(MEMBERSHIP, &[]).pop();
    let expected = here.map(|(cluster, _)| of_member(&cluster, server)).unwrap_or_default();
    if found.as_ref() == Some(&expected) {
        Ok(())
    } else {
        Err(link.blame(mismatch(&expected, found.as_deref())))
    }
}
