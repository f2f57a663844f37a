//! What is checked before a move changes anything.

use super::Move;
use crate::catalog::LOCAL;
use crate::cluster::node::Node;
use crate::cluster::{foreign, servers};
use crate::spi::quote_literal;

pub fn require_movable(planned: &Move) {
    let (source, target) = (planned.at_source(), planned.at_target());
    require_settings(planned, &source, &target);
    require_same_terms(planned, &source, &target);
    require_same_access(planned);
    let obstacles = planned.query(include_str!("obstacles.sql"));
    if let Some((problem, remedy)) =
        source.rows(&obstacles, |row| (row.text("problem"), row.text("remedy"))).pop()
    {
        planned.refusal(&problem).hint(remedy).raise();
    }
    if let Some(dependency) = planned.outside_dependency(&source, &planned.shard.schema_name()) {
        planned
            .refusal(&dependency)
            .hint("It would go on using the old copy. Drop it, or point it at a router.")
            .raise();
    }
    servers::share_map(&planned.target, &target);
    // A rehearsal finds what the target lacks, such as a role or an extension.
    target.run("BEGIN");
    require_way_to_source(planned, &source, &target);
    planned.build_copy(&source, &target);
    target.run("ROLLBACK");
}

fn require_settings(planned: &Move, source: &Node, target: &Node) {
    let Move { source: from, target: to, .. } = planned;
    if !source.holds("current_setting('wal_level') = 'logical'") {
        planned
            .refusal(&format!("wal_level is not logical on server \"{from}\""))
            .hint("Run there, then restart it: ALTER SYSTEM SET wal_level = logical;")
            .raise();
    }
    // One for the changes, and one for each table that is being copied.
    let copiers =
        target.number("current_setting('max_sync_workers_per_subscription')").unwrap_or(0);
    for (server, node, setting, in_use, needed) in [
        (from, source, "max_replication_slots", "pg_replication_slots", 1 + copiers),
        (from, source, "max_wal_senders", "pg_stat_replication", 1 + copiers),
        (to, target, "max_sync_workers_per_subscription", "(SELECT WHERE false) AS none", 1),
        (
            to,
            target,
            "max_logical_replication_workers",
            "pg_stat_subscription WHERE pid IS NOT NULL",
            2,
        ),
    ] {
        let free = node.number(&format!(
            "SELECT current_setting('{setting}')::integer - count(*) FROM {in_use}"
        ));
        if free < Some(needed) {
            planned
                .refusal(&format!("{setting} is too low on server \"{server}\""))
                .hint(format!("Raise it by {}.", needed - free.unwrap_or(0)))
                .raise();
        }
    }
}

fn require_same_terms(planned: &Move, source: &Node, target: &Node) {
    for (term, expression) in [
        ("epoch", "shardid.epoch()"),
        ("shard count", "SELECT shard_count FROM shardid.config"),
        ("encoding", "getdatabaseencoding()"),
        ("version of shardid", servers::VERSION),
    ] {
        let [here, there] =
            [source, target].map(|node| node.value(expression).unwrap_or("none".into()));
        if here != there {
            planned
                .refusal(&format!("the {term} is {here} on the source and {there} on the target"))
                .raise();
        }
    }
    if !planned.is_owned_by(source) || planned.is_owned_by(target) {
        planned
            .refusal("the servers disagree about its owner")
            .hint("Run: SELECT * FROM shardid.doctor();")
            .raise();
    }
}

/// A role that reaches the shard through a router today must not lose it.
fn require_same_access(planned: &Move) {
    let [here, there] = [&planned.source, &planned.target]
        .map(|it| foreign::mapped_roles(foreign::server_name(it)));
    if let Some(role) =
        here.iter().find(|role| !there.contains(role) && !there.contains(&"public".into()))
    {
        planned
            .refusal(&format!("role \"{role}\" has no user mapping for it"))
            .hint(format!("Run: {}", foreign::grant_command(role)))
            .raise();
    }
}

fn require_way_to_source(planned: &Move, source: &Node, target: &Node) {
    let hint = if planned.source == LOCAL {
        "Say how other servers reach this one: SELECT shardid.set_local_address(host, port, username, password);"
    } else {
        "Give shardid.add_server an address that works from every server."
    };
    let connection = quote_literal(foreign::connection_string(&planned.source));
    let subject = format!(
        "cannot reach server \"{}\" from the target",
        servers::name_abroad(&planned.source)
    );
    let found = (target.try_run(&format!("SELECT shardid.node_probe({connection})")))
        .unwrap_or_else(|failure| failure.about(&subject).or_hint(hint).raise());
    if found != source.value("shardid.node_identity()") {
        planned
            .refusal("from there, the source's address leads to another database")
            .hint(hint)
            .raise();
    }
}
