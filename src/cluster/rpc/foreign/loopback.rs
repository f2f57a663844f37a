//! The foreign server through which this database reaches itself.
//!
//! In a copy, its address leads to the original. So it is taken on trust only at the site where it
//! was seen to lead here, and only if it stays on the machine. Otherwise each session tries it first, and if need be corrects it.

use std::cell::RefCell;

use pgrx::pg_sys::Oid;
use shardid_core::server::{LOOPBACK, ServerName};
use shardid_core::site::Lineage;
use shardid_pg::error::{Error, OrRaise, WRONG_STATE};
use shardid_pg::settings::{self, SAFE_SEARCH_PATH};
use shardid_pg::spi::{self, quote_literal};
use shardid_pg::{BackendLocal, context, session};
use shardid_remote::identity;

use super::{Login, connection_string, define, exists, install_extensions, map_role, pair};
use crate::catalog::sites::{SITES, Subject};
use crate::catalog::table;
use crate::pg::fdw::{self, ForeignServer};
use crate::pg::relation::{self, Lock};
use crate::pg::{invalidation, site};

const DEFAULT_HOST: &str = "127.0.0.1";

pub const SET_ADDRESS: &str = "SELECT shardid.set_local_address(host, port, username, password);";

#[derive(Clone, PartialEq)]
pub struct LocalAddress {
    pub host: String,
    pub port: i64,
    pub dbname: String,
}

/// The last that this session has seen to lead here.
static TRIED: BackendLocal<RefCell<Option<LocalAddress>>> = BackendLocal::new(RefCell::new(None));

impl LocalAddress {
    fn at(host: &str, port: i64) -> Self {
        Self { host: host.into(), port, dbname: session::database_name() }
    }

    fn by_default() -> Self {
        Self::at(DEFAULT_HOST, site::port())
    }

    /// What `set_local_address` has stored, here or in the original.
    pub fn stored() -> Self {
        const STORED: &str = "SELECT local_host, local_port::bigint FROM shardid.config";
        let read = |row: &spi::Row| {
            let host = row.nullable_text("local_host");
            let port = row.nullable("local_port").unwrap_or_else(site::port);
            Self::at(host.as_deref().unwrap_or(DEFAULT_HOST), port)
        };
        spi::select(STORED, &[], read).pop().unwrap_or_else(Self::by_default)
    }

    /// What others are told.
    pub fn published() -> Self {
        if Subject::LocalAddress.is_copied() { Self::by_default() } else { Self::stored() }
    }

    /// The loopback's, which must exist.
    pub fn in_use() -> Self {
        let server = ForeignServer::named(LOOPBACK);
        let option = |name| server.option(name).unwrap_or_default();
        let port = option("port").parse().unwrap_or_default();
        Self { host: option("host"), port, dbname: option("dbname") }
    }

    /// One that was given at this site is taken at its word.
    pub fn is_still_ours(&self) -> bool {
        Subject::LocalAddress.lineage() == Lineage::Same || self.try_out(session::user()).is_ok()
    }

    /// Any other address still leads to the original from a snapshot of its whole machine.
    fn stays_on_this_machine(&self) -> bool {
        let is_local = [DEFAULT_HOST, "::1", "localhost"].contains(&self.host.as_str());
        (is_local || self.host.starts_with('/')) && self.port == site::port()
    }

    /// Logs in, as `role` or else as the current user, only to ask who answers.
    fn try_out(&self, role: Oid) -> Result<(), Error> {
        if TRIED.borrow().as_ref() == Some(self) {
            return Ok(());
        }
        let ask = || {
            let address =
                [("host", &self.host), ("port", &self.port.to_string()), ("dbname", &self.dbname)];
            let address = address.map(|(option, value)| pair(option, value)).concat();
            let connection = connection_string(&ServerName::LOCAL) + &address;
            let subject = format!("port {} of {}", self.port, self.host);
            let link = shardid_remote::open_address(&subject, &connection).or_raise();
            identity::verify_this_instance(&link).or_raise();
        };
        let borrowed = (role != session::user())
            .then(|| shardid_remote::try_scope(|| context::as_role(role, ask)));
        let outcome =
            borrowed.filter(Result::is_ok).unwrap_or_else(|| shardid_remote::try_scope(ask));
        outcome.inspect(|()| _ = TRIED.replace(Some(self.clone())))
    }
}

/// Makes sure that the current user can reach this database as a foreign server.
pub fn provide(login: &Login) {
    install_extensions();
    let published = LocalAddress::published();
    if !exists(&ServerName::LOCAL) {
        point_at(&published);
    }
    map_role(&ServerName::LOCAL, &session::user_name(), login);
    // After a failover, the stored address may be that of the old primary.
    if LocalAddress::in_use() != published && published.is_still_ours() {
        point_at(&published);
    }
    settle();
}

pub fn point_at(address: &LocalAddress) {
    Subject::Loopback.forget();
    define(&ServerName::LOCAL, &address.host, address.port, &address.dbname);
}

/// Corrects the loopback if it can, and spares later sessions the trial. It needs an administrator.
pub fn settle() {
    if exists(&ServerName::LOCAL)
        && require_own().is_ok()
        && LocalAddress::in_use() == LocalAddress::published()
    {
        Subject::Loopback.try_to_record();
    }
}

/// Keeps the stored address if this database has taken the original's place there too.
pub fn take_over() {
    if exists(&ServerName::LOCAL) && LocalAddress::stored().try_out(session::user()).is_ok() {
        Subject::LocalAddress.record();
        point_at(&LocalAddress::stored());
    }
    settle();
}

/// Fails unless the loopback leads here, or can be made to.
pub fn require_own() -> Result<(), Error> {
    let present = LocalAddress::in_use();
    if (present.stays_on_this_machine() && Subject::Loopback.lineage() == Lineage::Same)
        || TRIED.borrow().as_ref() == Some(&present)
    {
        return Ok(());
    }
    settings::with(&[SAFE_SEARCH_PATH], || {
        let (mut failures, owner) = (Vec::new(), ForeignServer::named(LOOPBACK).owner);
        for candidate in candidates() {
            match candidate.try_out(owner).and_then(|()| correct_to(&candidate)) {
                Ok(()) => return Ok(()),
                Err(error) => failures.push(error.summary()),
            }
        }
        let hint = if site::is_standby() {
            "A standby cannot change that address. Use the routers on the primary, or promote this server: it needs no take_over().".into()
        } else {
            format!("It needs no take_over() for this, only its own address: {SET_ADDRESS}")
        };
        Err(Error::new(WRONG_STATE, "the routers have no address that leads to this database")
            .detail(format!("Tried {}", failures.join("; ")))
            .hint(hint))
    })
}

/// The owner's login is sent to these, so they come from the foreign server and not from our tables.
fn candidates() -> Vec<LocalAddress> {
    let present = LocalAddress::in_use();
    if site::is_standby() {
        return vec![present];
    }
    if Subject::LocalAddress.lineage() == Lineage::Same {
        let fallback =
            Some(LocalAddress::by_default()).filter(|_| !present.stays_on_this_machine());
        return [present].into_iter().chain(fallback).collect();
    }
    let mut likeliest = [LocalAddress::at(&present.host, site::port()), LocalAddress::by_default()];
    if Subject::Loopback.is_copied() {
        likeliest.reverse();
    }
    let mut candidates = Vec::new();
    for candidate in likeliest.into_iter().chain([LocalAddress::at(&present.host, present.port)]) {
        if !candidates.contains(&candidate) {
            candidates.push(candidate);
        }
    }
    candidates
}

/// It is part of the transaction of whoever first uses a router, and others wait for its end.
fn correct_to(address: &LocalAddress) -> Result<(), Error> {
    if LocalAddress::in_use() == *address {
        return Ok(());
    }
    fdw::attempt_catalog_change(|| {
        relation::lock(table(SITES), Lock::ShareRowExclusive);
        if LocalAddress::in_use() != *address {
            // A rollback repeats this, and so makes the session check again.
            invalidation::announce(table(SITES));
            let (host, dbname) = (quote_literal(&address.host), quote_literal(&address.dbname));
            let alter = format!(
                "ALTER SERVER {LOOPBACK} OPTIONS (SET host {host}, SET port '{}', SET dbname {dbname})",
                address.port
            );
            context::as_role(ForeignServer::named(LOOPBACK).owner, || spi::run(&alter, &[]));
        }
    })
}
