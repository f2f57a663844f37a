//! What a move requires of its two servers.

use shardid_pg::subtransaction::attempt;

use super::endpoints::Endpoint;
use super::fence;
use super::group::Group;
use crate::cluster::rpc::{calls, compatibility, foreign};

/// What must still hold when a move is resumed.
pub fn require_fit(planned: &Group, source: &Endpoint, target: &Endpoint) {
    const ANY_STANDBY: &str = "
        SELECT current_setting('synchronous_standby_names') ~ '(^|[ ,(\"])[*]($|[ ,)\"])'";
    let from = &source.name;
    for server in [source, target] {
        if !server.holds("SELECT to_regproc('shardid.node_dump') IS NOT NULL", &[]) {
            planned
                .refusal(&format!("server \"{}\" has shardid 0.1.0", server.name))
                .hint("Install this release there, and run: ALTER EXTENSION shardid UPDATE;")
                .raise();
        }
    }
    if !source.holds("SELECT current_setting('wal_level') = 'logical'", &[]) {
        planned
            .refusal(&format!("wal_level is not logical on server \"{from}\""))
            .hint("Run there, then restart it: ALTER SYSTEM SET wal_level = logical;")
            .raise();
    }
    if source.holds(ANY_STANDBY, &[]) {
        planned
            .refusal(&format!("synchronous_standby_names has * on server \"{from}\""))
            .detail("The move's replication would count as a standby, so a failover could lose commits.")
            .hint("Name the standbys in that setting.")
            .raise();
    }
}

/// What a new move needs as well.
pub fn require_all(planned: &Group, source: &Endpoint, target: &Endpoint) {
    require_fit(planned, source, target);
    require_room(planned, source, target);
    require_agreement(planned, source, target);
    require_same_access(planned);
    target.run("BEGIN");
    require_way_to_source(planned, source, target);
    target.run("ROLLBACK");
}

fn require_room(planned: &Group, source: &Endpoint, target: &Endpoint) {
    const SLOTS: &str = "SELECT count(*) FROM pg_replication_slots";
    const SENDERS: &str = "SELECT count(*) FROM pg_stat_replication";
    const WORKERS: &str = "SELECT count(pid) FROM pg_stat_subscription";
    const COPIERS: &str = "max_sync_workers_per_subscription";
    let (from, to) = (&source.name, &target.name);
    let limit = |server: &Endpoint, setting: &str| -> i64 {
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

fn require_agreement(planned: &Group, source: &Endpoint, target: &Endpoint) {
    for (subject, query) in [
        ("epoch", "SELECT shardid.epoch()::text"),
        ("shard count", "SELECT shard_count::text FROM shardid.config"),
        (
            "schema of shardid",
            "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'shardid'",
        ),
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
    if let Some(mismatch) = compatibility::text_rules_against(target, "the source", source) {
        let hint = format!("Move it to a database that is made like this: {}", mismatch.remedy);
        planned.refusal(&mismatch.problem).hint(hint).raise();
    }
    if fence::shards_owned(source, planned) != planned.members.len()
        || fence::is_owner(target, planned)
    {
        planned
            .refusal("the servers disagree about its owner")
            .hint("Run: SELECT * FROM shardid.doctor();")
            .raise();
    }
}

/// A role that reaches the shard through a router today must not lose it.
fn require_same_access(planned: &Group) {
    let [here, there] = [planned.source(), planned.target()].map(foreign::mapped_roles);
    if let Some(role) =
        here.iter().find(|role| !there.contains(role) && !there.contains(&"public".into()))
    {
        planned
            .refusal(&format!("role \"{role}\" has no user mapping for it"))
            .hint(format!("Run: {}", foreign::grant_command(role)))
            .raise();
    }
}

fn require_way_to_source(planned: &Group, source: &Endpoint, target: &Endpoint) {
    let hint = if planned.source().is_local() {
        "Say how other servers reach this one: SELECT shardid.set_local_address(host, port, username, password);"
    } else {
        "Give shardid.add_server an address that works from every server."
    };
    let probe = calls::probe(&foreign::connection_string(planned.source()));
    let found = attempt(|| target.call(&probe)).unwrap_or_else(|error| {
        let name = planned.source().on_data_server();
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
