use pgrx::prelude::*;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, INVALID_ARGUMENT, required};
use shardid_pg::text::Text;
use shardid_pg::{context, session, spi};

use super::arguments::within;
use crate::cluster::admin::access;
use crate::cluster::admin::servers::{self, Destination};
use crate::cluster::rpc::foreign::loopback::{self, LocalAddress};
use crate::cluster::rpc::foreign::{self, Login};
use crate::cluster::step;

#[pg_extern(sql = false)]
fn add_existing_server(name: Option<Text>) {
    step::scope(|| servers::add(&required(name, "name"), None, &Login::UNCHANGED));
}

#[pg_extern(sql = false)]
fn add_server(
    name: Option<Text>,
    host: Option<Text>,
    port: Option<i64>,
    dbname: Option<Text>,
    username: Option<Text>,
    password: Option<Text>,
) {
    let login = login(username, password);
    let destination = Destination {
        host: checked_host(host),
        port: checked_port(port),
        dbname: dbname.map(String::from),
    };
    step::scope(|| servers::add(&required(name, "name"), Some(destination), &login));
}

#[pg_extern(sql = false)]
fn remove_server(name: Option<Text>) {
    step::scope(|| servers::remove(&required(name, "name")));
}

#[pg_extern(sql = false)]
fn set_local_address(
    host: Option<Text>,
    port: Option<i64>,
    username: Option<Text>,
    password: Option<Text>,
) {
    let login = login(username, password);
    let (host, port) = (checked_host(host), checked_port(port));
    step::scope(|| servers::set_local_address(&host, port, &login));
}

#[pg_extern(sql = false)]
fn grant_access(role: Option<pg_sys::Oid>, password: Option<Text>, username: Option<Text>) {
    let login = login(username, password);
    step::scope(|| access::grant(&session::role_name(required(role, "role")), &login));
}

#[pg_extern(sql = false)]
fn revoke_access(role: Option<pg_sys::Oid>) {
    step::scope(|| access::revoke(&session::role_name(required(role, "role"))));
}

/// A restored dump would otherwise go on routing its local shards to the database that was dumped.
#[pg_trigger(sql = false)]
fn repoint_loopback<'a>(
    _trigger: &'a PgTrigger<'a>,
) -> Result<Option<PgHeapTuple<'a, AllocatedByPostgres>>, PgTriggerError> {
    if foreign::exists(&ServerName::LOCAL) {
        spi::use_fresh_snapshots();
        loopback::point_at(&LocalAddress::published());
    }
    Ok(None)
}

fn login(username: Option<Text>, password: Option<Text>) -> Login {
    if password.is_some() {
        context::hide_statement();
    }
    Login { username: username.map(String::from), password: password.map(String::from) }
}

fn checked_host(host: Option<Text>) -> String {
    Some(required(host, "host").0)
        .filter(|host| !host.trim().is_empty())
        .unwrap_or_else(|| Error::new(INVALID_ARGUMENT, "host must not be empty").raise())
}

fn checked_port(port: Option<i64>) -> i64 {
    within(required(port, "port"), 1..=65535, "port")
}
