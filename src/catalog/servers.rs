//! The coordinator's list of data servers, and this database's place in its cluster.

use std::ffi::CStr;

use shardid_core::names;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, UNKNOWN_OBJECT};
use shardid_pg::spi::{self, quote_literal};

use super::sites::Subject;
use super::tables::table;
use crate::pg::scan;

pub const SERVERS: &CStr = c"servers";

pub struct Server {
    pub name: ServerName,
    pub is_drained: bool,
    /// Whether `add_server` made its foreign server, so that `remove_server` should drop it.
    pub is_managed: bool,
}

impl Server {
    /// The data servers, by name.
    pub fn all() -> Vec<Self> {
        let mut all = scan::all(table(SERVERS), |row| Self {
            name: ServerName::new(row.text("name")),
            is_drained: row.get("drained"),
            is_managed: row.get("managed"),
        });
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }
}

/// `local`, and then the data servers.
pub fn all_names() -> Vec<ServerName> {
    [ServerName::LOCAL].into_iter().chain(Server::all().into_iter().map(|it| it.name)).collect()
}

/// The registered name that the user means, whatever its case or the spaces around it.
pub fn resolve(typed: &str) -> ServerName {
    let known = all_names();
    names::find(typed, &known, |it| it.as_str()).cloned().unwrap_or_else(|| {
        let known: Vec<&str> = known.iter().map(ServerName::as_str).collect();
        Error::new(UNKNOWN_OBJECT, format!("server \"{typed}\" does not exist"))
            .detail(format!("The servers are: {}.", known.join(", ")))
            .hint(format!(
                "Register it: SELECT shardid.add_server({}, host, port);",
                quote_literal(typed)
            ))
            .raise()
    })
}

pub struct Membership {
    pub cluster: String,
    /// This database's name in the cluster.
    pub server: ServerName,
}

impl Membership {
    pub fn read() -> Option<Self> {
        let read = |row: &scan::Row| Self {
            cluster: row.text("cluster"),
            server: ServerName::new(row.text("server")),
        };
        scan::all(table(c"membership"), read).pop()
    }

    pub fn is_coordinator(&self) -> bool {
        self.server == ServerName::COORDINATOR
    }

    pub fn record(&self) {
        spi::run(
            "INSERT INTO shardid.membership (cluster, server) VALUES ($1, $2)
             ON CONFLICT (singleton) DO UPDATE SET cluster = $1, server = $2",
            &[self.cluster.as_str().into(), self.server.as_str().into()],
        );
        Subject::Membership.record();
    }
}
