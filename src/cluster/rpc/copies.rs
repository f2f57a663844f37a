//! What a copy of a coordinator may not administer, and what an original keeps up to date.

use shardid_core::server::ServerName;
use shardid_core::site::Lineage;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi::{self, quote_identifier};

use super::foreign::loopback::{self, LocalAddress};
use super::foreign::{self, TAKE_OVER_HINT, wrapper};
use crate::catalog::moves::NAME_PREFIX;
use crate::catalog::sites::Subject;
use crate::catalog::{Membership, Server, map};
use crate::pg::site;

/// The data servers whose addresses came with the copy.
pub fn copied_servers() -> Vec<ServerName> {
    let names = Server::all().into_iter().map(|it| it.name);
    names.filter(|name| Subject::Server(name).is_copied()).collect()
}

/// Refuses before anything is done, where a link would refuse halfway. `action` completes "cannot ...".
pub fn require_original(action: &str) {
    if let Some(server) = copied_servers().first() {
        Error::new(
            WRONG_STATE,
            format!("cannot {action} in a copy of the coordinator before take_over()"),
        )
        .detail(format!("The address of server \"{server}\" came with the copy."))
        .hint(TAKE_OVER_HINT)
        .raise();
    }
    // Copies are told from the recorded site, so after a failover or an upgrade that must be this one.
    let servers = Server::all();
    let subjects = servers.iter().map(|it| Subject::Server(&it.name)).chain([Subject::Membership]);
    subjects.filter(|it| it.lineage() == Lineage::Successor).for_each(Subject::try_to_record);
    if Subject::Loopback.lineage() != Lineage::Same {
        loopback::settle();
    }
}

/// A copy that was made during a move still subscribes to the original's source. Parted from its
/// slot, the subscription can be dropped without a word to that server.
pub fn drop_copied_subscriptions() {
    const OF_MOVES: &str = "
        SELECT subname::text FROM pg_subscription JOIN pg_database ON pg_database.oid = subdbid
        WHERE datname = current_database() AND starts_with(subname, $1)";
    if !Subject::Membership.is_copied() {
        return;
    }
    for name in spi::select(OF_MOVES, &[NAME_PREFIX.into()], |row| row.text("subname")) {
        let name = quote_identifier(name);
        spi::run(
            &format!(
                "ALTER SUBSCRIPTION {name} DISABLE; ALTER SUBSCRIPTION {name} SET (slot_name = NONE);
                 DROP SUBSCRIPTION {name}"
            ),
            &[],
        );
    }
}

/// For the update from 0.1.0, which recorded no sites: the database that is updated is taken for the original.
pub fn record_as_original() {
    // After a conversion, the map names servers that have yet to be added.
    let servers = Server::all().into_iter().map(|it| it.name).chain(map::owners());
    servers.filter(|it| !it.is_local()).for_each(|it| Subject::Server(&it).record());
    if Membership::read().is_some() {
        Subject::Membership.record();
    }
    let (stored, has_loopback) = (LocalAddress::stored(), foreign::exists(&ServerName::LOCAL));
    if !has_loopback || LocalAddress::in_use() == stored {
        Subject::LocalAddress.record();
        if has_loopback && stored.port == site::port() {
            Subject::Loopback.record();
        }
    }
    wrapper::wrap_servers_of_all_partitions();
}
