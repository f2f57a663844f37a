//! What the routers need of one server.

use std::collections::BTreeSet;

use shardid_core::id::Shard;
use shardid_core::server::ServerName;

use super::{Finding, Severity};
use crate::catalog::{Migration, Router, map};
use crate::cluster::routers::columns::Column;
use crate::cluster::routers::lock_table::Shortage;
use crate::cluster::routers::reshaping;
use crate::cluster::routers::shapes::Shape;
use crate::cluster::rpc::Connection;

pub fn check_server(name: &ServerName, server: &Connection) -> Vec<Finding> {
    let routers = Router::in_service();
    let shortage = Shortage::on(name, server, &routers).map(|Shortage { problem, remedy }| {
        Finding::new(Severity::Warning, format!("server {name}"), problem, remedy)
    });
    let mut findings = Vec::from_iter(shortage);
    // Until a migration ends, the routers are meant to differ.
    if Migration::all().iter().all(|it| it.is_finished) {
        let shards = map::shards_by_server().remove(name).unwrap_or_default();
        findings.extend(routers.iter().filter_map(|router| drift(server, router, &shards)));
    }
    findings
}

/// As after a change by hand, or a migration that was given up.
fn drift(server: &Connection, router: &Router, shards: &[Shard]) -> Option<Finding> {
    let finding = |severity, problem| {
        Finding::new(severity, format!("router {}", router.name), problem, router.create_command())
    };
    let shapes = Shape::all(server, router, shards);
    let inherited = shapes.iter().find(|it| it.has_children);
    if let Some(shape) = inherited.filter(|_| reshaping::allows_changes(router)) {
        let problem = format!(
            "it could change the wrong row: its table has children in shard {}",
            shape.shards[0]
        );
        return Some(finding(Severity::Error, problem));
    }
    let names =
        |columns: Vec<Column>| columns.into_iter().map(|it| it.name).collect::<BTreeSet<_>>();
    let first = shapes.iter().find(|it| it.shards[0] == Shard::ZERO)?;
    let (own, theirs) = (names(Column::of_router(router)), names(first.columns(server)));
    let column = own.symmetric_difference(&theirs).next()?;
    let problem = format!("it differs from its table in shard 0, as in column \"{column}\"");
    Some(finding(Severity::Warning, problem))
}
