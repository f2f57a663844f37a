//! What `create_router` and `drop_router` must not overlap with.

use shardid_core::routing::RouterKind;

use crate::catalog::Move;
use crate::citus::schemas;
use crate::cluster::routers::{creation, removal};
use crate::cluster::{migrations, step};

/// Checks and records a router, and returns its name.
pub fn begin_create(
    table: &str,
    column: &str,
    kind: RouterKind,
    name: Option<&str>,
    can_commit: bool,
) -> String {
    let action = "create a router";
    step::begin(action);
    step::require_commits(can_commit, action);
    schemas::require_not_in_use(
        action,
        "Name each shard's table on the coordinator. To read them all, join them with UNION ALL.",
    );
    creation::require_all_shards();
    Move::require_none_unfinished(action);
    migrations::require_none_unfinished(action);
    creation::begin(table, column, kind, name)
}

/// Says whether more remains.
pub fn create_step(name: &str) -> bool {
    step::begin("create a router");
    creation::step(name)
}

/// Says whether more remains.
pub fn drop_step(name: &str, can_commit: bool) -> bool {
    let action = "drop a router";
    step::begin(action);
    step::require_commits(can_commit, action);
    Move::require_none_unfinished(action);
    removal::step(name)
}
