use pgrx::PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE;
use pgrx::prelude::*;

use crate::api::arguments::{required, within};
use crate::cluster::foreign::{self, LOOPBACK, Login};
use crate::cluster::servers::{self, Address};
use crate::cluster::{access, link};
use crate::error::Error;
use crate::pg::text::Text;
use crate::pg::{context, session};

#[pg_extern(sql = false)]
fn add_existing_server(name: Option<Text>) {
    link::scope(|| servers::add(&required(name, "name"), None, &Login::UNCHANGED));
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
    let address = Address {
        host: checked_host(host),
        port: checked_port(port),
        dbname: dbname.map(String::from),
    };
    link::scope(|| servers::add(&required(name, "name"), Some(address), &login));
}

#[pg_extern(sql = false)]
fn remove_server(name: Option<Text>) {
    link::scope(|| servers::remove(&required(name, "name")));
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
    link::scope(|| servers::set_local_address(&host, port, &login));
}

#[pg_extern(sql = false)]
fn grant_access(role: Option<pg_sys::Oid>, password: Option<Text>, username: Option<Text>) {
    let login = login(username, password);
    access::grant(&session::role_name(required(role, "role")), &login);
}

#[pg_extern(sql = false)]
fn revoke_access(role: Option<pg_sys::Oid>) {
    access::revoke(&session::role_name(required(role, "role")));
}

/// A restored dump would otherwise go on routing its local shards to the database that was dumped.
#[pg_trigger(sql = false)]
fn repoint_loopback<'a>(
    _trigger: &'a PgTrigger<'a>,
) -> Result<Option<PgHeapTuple<'a, AllocatedByPostgres>>, PgTriggerError> {
    if foreign::exists(LOOPBACK) {
        crate::spi::run("SELECT", &[]);
        foreign::point_loopback();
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
    Some(required(host, "host").0).filter(|host| !host.trim().is_empty()).unwrap_or_else(|| {
        Error::new(ERRCODE_INVALID_PARAMETER_VALUE, "host must not be empty").raise()
    })
}

fn checked_port(port: Option<i64>) -> i64 {
    within(required(port, "port"), 1..=65535, "port")
}
