//! Making the target's copy of a shard like the source's, in all but its rows.

use std::collections::BTreeSet;

use super::objects::{self, Kind};
use crate::catalog::{Migration, Move, Router};
use crate::cluster::rewind::transfer;
use crate::cluster::routers::route_check;
use crate::cluster::rpc::{Connection, calls};

const DIFFERENCES_SHOWN: usize = 5;

pub type Definitions = BTreeSet<String>;

fn major_version(server: &Connection) -> i64 {
    server.row("SELECT current_setting('server_version_num')::bigint / 10000", &[])
}

/// Builds the empty copy, inside a transaction that is open on the target.
pub fn build(current: &Move, source: &Connection, target: &Connection) {
    transfer::copy_spent_ranges(current.shard, source, target);
    target.call(&calls::receive(current.shard, &Migration::finished()));
    for router in Router::in_service() {
        if route_check::all_on(source, &router).iter().any(|check| check.shard == current.shard) {
            target.run(&route_check::add_statement(&router, current.shard));
        }
    }
    // A script may have inserted rows, which the source has too.
    let tables = objects::names_of(Kind::Table, target, current);
    if !tables.is_empty() {
        target.run(&format!(
            "SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL session_replication_role = replica; TRUNCATE {}",
            tables.join(", ")
        ));
    }
    require_alike(current, source, target);
    copy_rights(current, source, target);
}

pub fn definitions(server: &Connection, current: &Move) -> Definitions {
    server
        .rows(include_str!("definitions.sql"), &objects::parameters(current))
        .into_iter()
        .collect()
}

/// Returns the source's definitions.
pub fn require_alike(current: &Move, source: &Connection, target: &Connection) -> Definitions {
    let (found, built) = (definitions(source, current), definitions(target, current));
    // Each major version prints a view's query in its own way.
    let compares_rules = major_version(source) == major_version(target);
    let extra = found.difference(&built).map(|line| ("Only the shard has", line));
    let missing = built.difference(&found).map(|line| ("The shard lacks", line));
    let differences: Vec<String> = (extra.chain(missing))
        .filter(|(_, line)| compares_rules || !line.starts_with("CREATE RULE \"_RETURN\""))
        .map(|(side, line)| format!("{side}: {line}"))
        .take(DIFFERENCES_SHOWN)
        .collect();
    if !differences.is_empty() {
        current
            .refusal("it differs from what its migrations build")
            .detail(differences.join("\n"))
            .hint("Undo the change, or put it in a migration that is harmless to repeat, as with IF NOT EXISTS.")
            .raise();
    }
    found
}

/// An owner or a privilege.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    /// `None` for an owner.
    revoke: Option<String>,
    grant: String,
}

pub fn copy_rights(current: &Move, source: &Connection, target: &Connection) {
    let knows_maintain = major_version(source).min(major_version(target)) >= 17;
    let parameters = [&objects::parameters(current)[..], &[knows_maintain.into()]].concat();
    let read = |server: &Connection| -> BTreeSet<Right> {
        let rows = server.rows(include_str!("rights.sql"), &parameters);
        rows.into_iter().map(|(grant, revoke)| Right { revoke, grant }).collect()
    };
    let run = |statements: Vec<&str>| {
        if !statements.is_empty() {
            target.run(&statements.join("; "));
        }
    };
    // Owners first, since a new owner takes over the old one's privileges. Then revoking,
    // since that on a table also takes away those on its columns.
    let wanted = read(source);
    let is_owner = |it: &&Right| it.revoke.is_none();
    run(wanted.difference(&read(target)).filter(is_owner).map(|it| &*it.grant).collect());
    run(read(target).difference(&wanted).filter_map(|it| it.revoke.as_deref()).collect());
    run(wanted.difference(&read(target)).map(|it| &*it.grant).collect());
}
