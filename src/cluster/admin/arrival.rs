//! What `add_server` must mind in a copy of the coordinator, and after a take-over.

use shardid_core::server::ServerName;
use shardid_core::term::Term;
use shardid_pg::error::{Error, OrRaise, WRONG_STATE};
use shardid_pg::spi::quote_identifier;
use shardid_remote::Options;

use crate::catalog::Membership;
use crate::catalog::sites::Subject;
use crate::cluster::rpc::foreign::{self, Address};
use crate::cluster::rpc::{Connection, copies};
use crate::cluster::shards::membership;

/// A server that is being added, or given another address.
pub struct Arrival<'a> {
    name: &'a ServerName,
    copied_address: Option<Address>,
    /// This is a copy that has not used the server yet, so the server must be no original.
    must_be_restored: bool,
}

impl<'a> Arrival<'a> {
    /// Comes before the foreign server is changed.
    pub fn begin(name: &'a ServerName) -> Self {
        let is_copied = copies::copied_servers().contains(name);
        Self {
            name,
            copied_address: is_copied.then(|| foreign::stored_address(name)),
            must_be_restored: Subject::Membership.is_copied() && Subject::Server(name).is_copied(),
        }
    }

    pub fn connect(&self) -> Connection {
        if self.copied_address == Some(foreign::stored_address(self.name)) {
            self.refusal("that is the address that came with the copy").raise();
        }
        Subject::Server(self.name).record();
        let joining = Options { is_joining: true, ..Options::default() };
        Connection::Remote(shardid_remote::open(self.name, joining).or_raise())
    }

    /// Brings a server of this cluster into this coordinator's term, unless it belongs to another coordinator.
    pub fn admit(&self, server: &Connection) {
        let (Some(here), Some(there)) = (Membership::read(), membership::of(server)) else {
            return;
        };
        let (our_term, its_term) = (Term::of(&here.cluster), Term::of(&there.cluster));
        if our_term.cluster != its_term.cluster || there.is_coordinator() {
            return;
        }
        if self.must_be_restored {
            if server.holds("SELECT shardid.node_is_original()", &[]) {
                self.refusal("that address leads to a server of the original").raise();
            }
            copies::drop_copied_subscriptions();
        }
        // A backup may be of any term.
        if our_term.supersedes(its_term) || (self.must_be_restored && our_term != its_term) {
            membership::change_term(server, &there.cluster, &here.cluster);
        }
    }

    fn refusal(&self, reason: &str) -> Error {
        let name = self.name;
        Error::new(WRONG_STATE, format!("cannot add server \"{name}\" in a copy of the coordinator: {reason}"))
            .hint(format!(
                "Give the address of a restored server. To replace the original coordinator instead, correct the address with ALTER SERVER {} if it has changed, and run: CALL shardid.take_over();",
                quote_identifier(name)
            ))
    }
}
