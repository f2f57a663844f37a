use pgrx::prelude::*;
use shardid_core::server::ServerName;
use shardid_core::site::Lineage;
use shardid_pg::error::{Error, NOT_PERMITTED, OrRaise, required};
use shardid_pg::text::Text;
use shardid_pg::{context, session};

use crate::catalog::sites::Subject;
use crate::cluster::routers::{omitted_ids, statements};
use crate::cluster::rpc::copies;
use crate::cluster::rpc::foreign::{self, wrapper};
use crate::cluster::{admin, step};
use crate::pg::fdw;

#[pg_extern(sql = false)]
fn take_over_step() {
    let can_commit = context::caller_can_commit();
    step::scope(|| admin::take_over::run(can_commit));
}

#[pg_extern(sql = false)]
fn require_own_server(name: Option<Text>) {
    foreign::require_own(&ServerName::new(required(name, "name"))).or_raise();
}

#[pg_extern(sql = false)]
fn node_is_original() -> bool {
    Subject::Membership.lineage() == Lineage::Same
}

#[pg_extern(sql = false)]
fn fdw_handler() -> PgBox<pg_sys::FdwRoutine> {
    let check = |server| {
        // ANALYZE and TRUNCATE take a snapshot on the server too, and pass no other hook.
        statements::note_use();
        wrapper::check(server)
    };
    fdw::checked_routine(check, omitted_ids::TRIGGER)
}

#[pg_extern(sql = false)]
fn wrap_new_partitions() {
    wrapper::wrap_servers_of_new_partitions();
}

/// The update from 0.1.0 and the plain edition's conversion each declare it, call it and drop it.
#[pg_extern(sql = false)]
fn record_as_original() {
    if !session::is_superuser(session::user()) {
        Error::new(NOT_PERMITTED, "only a superuser may record an original").raise();
    }
    copies::record_as_original();
}
