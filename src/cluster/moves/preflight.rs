//! What is checked before a move changes anything.

use shardid_pg::subtransaction::attempt;

use super::{endpoints, fence, objects, schema_copy};
use crate::catalog::Move;
use crate::cluster::rpc::{self, Connection, calls, foreign};
use crate::cluster::shards::membership;

pub fn require_movable(planned: &Move) {
    let (source, target) = (endpoints::source(planned), endpoints::target(planned));
    require_settings(planned, &source, &target);
    require_agreement(planned, &source, &target);
    require_same_access(planned);
    let mut obstacles: Vec<(String, String)> =
        source.rows(include_str!("obstacles.sql"), &objects::parameters(planned));
    if let Some((problem, remedy)) = obstacles.pop() {
        planned.refusal(&problem).hint(remedy).raise();
    }
    let schema = planned.shard.schema_name();
    if let Some(dependency) = objects::outside_dependency(&source, planned, &schema) {
        planned
            .refusal(&dependency)
            .hint("It would go on using the old copy. Drop it, or point it at a router.")
            .raise();
    }
    membership::send_map(&planned.target, &target);
    // A rehearsal finds what the target lacks, such as a role or an extension.
    target.run("BEGIN");
    require_way_to_source(planned, &source, &target);
    schema_copy::build(planned, &source, &target);
    target.run("ROLLBACK");
}

fn require_settings(planned: &Move, source: &Connection, target: &Connection) {
    const SLOTS: &str = "SELECT count(*) FROM pg_replication_slots";
    const SENDERS: &str = "SELECT count(*) FROM pg_stat_replication";
    const WORKERS: &str = "SELECT count(pid) FROM pg_stat_subscription";
    const COPIERS: &str = "max_sync_workers_per_subscription";
    let Move { source: from, target: to, .. } = planned;
    if !source.holds("SELECT current_setting('wal_level') = 'logical'", &[]) {
        planned
            .refusal(&format!("wal_level is not logical on server \"{from}\""))
            .hint("Run there, then restart it: ALTER SYSTEM SET wal_level = logical;")
            .raise();
    }
    let limit = |server: &Connection, setting: &str| -> i64 {
        server.row("SELECT current_setting($1)::bigint", &[setting.into()])
    };
    // One for the changes, and one for each table that is being copied.
    let streams = 1 + limit(target, COPIERS);
    for (name, server, setting, in_use, needed) in [
        (from, source, "max_replication_slots", source.row(SLOTS, &[]), streams),
        (from, source, "max_wal_senders", source.row(SENDERS, &[]), streams),
        (to, target, COPIERS, 0, 1),
        (to, target, "max_logical_replication_workers", target.row::<i64>(WORKERS, &[]), 2),
    ] {
        let lacking = needed + in_use - limit(server, setting);
        if lacking > 0 {
            planned
                .refusal(&format!("{setting} is too low on server \"{name}\""))
                .hint(format!("Raise it by {lacking}."))
                .raise();
        }
    }
}

fn require_agreement(planned: &Move, source: &Connection, target: &Connection) {
    for (subject, query) in [
        ("epoch", "SELECT shardid.epoch()::text"),
        ("shard count", "SELECT shard_count::text FROM shardid.config"),
        ("encoding", "SELECT getdatabaseencoding()"),
        ("version of shardid", rpc::EXTENSION_VERSION),
    ] {
        let [here, there] = [source, target].map(|server| {
            server.rows::<Option<String>>(query, &[]).pop().flatten().unwrap_or("none".into())
        });
        if here != there {
            planned
                .refusal(&format!(
                    "the {subject} is {here} on the source and {there} on the target"
                ))
                .raise();
        }
    }
    if !fence::is_owner(source, planned.shard) || fence::is_owner(target, planned.shard) {
        planned
            .refusal("the servers disagree about its owner")
            .hint("Run: SELECT * FROM shardid.doctor();")
            .raise();
    }
}

/// A role that reaches the shard through a router today must not lose it.
fn require_same_access(planned: &Move) {
    let [here, there] = [&planned.source, &planned.target].map(foreign::mapped_roles);
    if let Some(role) =
        here.iter().find(|role| !there.contains(role) && !there.contains(&"public".into()))
    {
        planned
            .refusal(&format!("role \"{role}\" has no user mapping for it"))
            .hint(format!("Run: {}", foreign::grant_command(role)))
            .raise();
    }
}

fn require_way_to_source(planned: &Move, source: &Connection, target: &Connection) {
    let hint = if planned.source.is_local() {
        "Say how other servers reach this one: SELECT shardid.set_local_address(host, port, username, password);"
    } else {
        "Give shardid.add_server an address that works from every server."
    };
    let probe = calls::probe(&foreign::connection_string(&planned.source));
    let found = attempt(|| target.call(&probe)).unwrap_or_else(|error| {
        let name = planned.source.on_data_server();
        error
            .about(&format!("cannot reach server \"{name}\" from the target"))
            .or_hint(hint)
            .raise()
    });
    if found != source.call(&calls::identity()) {
        planned
            .refusal("from there, the source's address leads to another database")
            .hint(hint)
            .raise();
    }
}
