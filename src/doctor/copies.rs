//! What a copy has kept of its original.

use shardid_core::server::ServerName;

use super::{Finding, Severity};
use crate::catalog::Membership;
use crate::catalog::sites::Subject;
use crate::cluster::rpc::foreign::loopback::{self, LocalAddress};
use crate::cluster::rpc::{copies, foreign};

pub fn check() -> Vec<Finding> {
    [coordinator(), data_server(), local_address()].into_iter().flatten().collect()
}

fn coordinator() -> Option<Finding> {
    let servers: Vec<String> =
        copies::copied_servers().iter().map(|it| format!("\"{it}\"")).collect();
    let problem = format!(
        "it is a copy of a coordinator, and may not use the addresses that came with it: {}",
        servers.join(", ")
    );
    let remedy = "CALL shardid.take_over(); -- only to replace the original; for a drill, give add_server each restored server";
    (!servers.is_empty()).then(|| Finding::new(Severity::Error, "database", problem, remedy))
}

fn data_server() -> Option<Finding> {
    let here =
        Membership::read().filter(|it| !it.is_coordinator() && Subject::Membership.is_copied())?;
    let problem = format!(
        "it is a copy of data server \"{}\", and mints for the same shards as the original",
        here.server
    );
    let remedy = "SELECT shardid.add_server(name, host, port); -- on the coordinator that is to use it, or there: CALL shardid.take_over();";
    Some(Finding::new(Severity::Warning, "database", problem, remedy))
}

fn local_address() -> Option<Finding> {
    let (has_loopback, stored) = (foreign::exists(&ServerName::LOCAL), LocalAddress::stored());
    let is_stale = || has_loopback && LocalAddress::in_use() != stored && !stored.is_still_ours();
    let (severity, problem) = match has_loopback.then(loopback::require_own) {
        Some(Err(error)) => (Severity::Error, error.summary()),
        _ if LocalAddress::published() != stored || is_stale() => {
            let problem = format!(
                "port {} of {} was given before this database was copied or failed over",
                stored.port, stored.host
            );
            (Severity::Warning, problem)
        }
        _ => return None,
    };
    Some(Finding::new(severity, "local address", problem, loopback::SET_ADDRESS))
}
