//! Preparing a database for the feed, and who may do so.

use pgrx::PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED;
use shardid_pg::error::{Error, INVALID_ARGUMENT, NOT_PERMITTED, WRONG_STATE};

use crate::local;

pub const SHARD_SCRIPT: &str = include_str!("../sql/shard.sql");

/// `action` completes "permission denied to ...".
pub fn require_administrator(action: &str) {
    const RIGHT: &str = "
        SELECT has_table_privilege('shardid.shard_map', 'UPDATE'),
               quote_literal(quote_ident(current_user))";
    let (may_administer, role): (bool, String) = local::row(RIGHT, &[]);
    if !may_administer {
        Error::new(NOT_PERMITTED, format!("permission denied to {action}"))
            .hint(format!("As the owner of shardid, run: SELECT shardid.grant_admin({role});"))
            .raise();
    }
}

/// The feed's statements mint where their rows are, which a Citus worker may not.
fn require_no_distributed_shard() {
    const HAS_CITUS: &str = "SELECT to_regclass('pg_catalog.pg_dist_schema') IS NOT NULL";
    const ANY: &str = "SELECT EXISTS (SELECT FROM pg_dist_schema WHERE schemaid::regnamespace::text ~ '^shard_[0-9]{4}$')";
    if local::row(HAS_CITUS, &[]) && local::row(ANY, &[]) {
        Error::new(ERRCODE_FEATURE_NOT_SUPPORTED, "cannot set up the feed: Citus has the shards")
            .detail("Citus would run the feed's statements on its workers, which cannot mint for a shard.")
            .hint("Give the feed a database of its own, and spread that with shardid.add_server.")
            .raise();
    }
}

pub fn fix_user_kind(given: &str) {
    // The shard count is one more than the highest shard that a key can have.
    const FIX: &str = "
        INSERT INTO feed.config (user_kind, shard_count)
        VALUES ($1, (SELECT max(shardid.shard_for(key)) + 1 FROM generate_series(0, 8191) AS key
                     WHERE $1 = 'key'))
        ON CONFLICT DO NOTHING";
    let kind = given.trim().to_lowercase();
    if kind != "key" && kind != "id" {
        let message = format!("\"{given}\" is not a kind of user ID");
        Error::new(INVALID_ARGUMENT, message)
            .hint("Give 'id' for IDs that shardid minted, or 'key' for any other integers.")
            .raise();
    }
    let refuse = |reason: &str, remedy: &str| {
        Error::new(WRONG_STATE, reason)
            .about(&format!("cannot set up the feed for users of kind '{kind}'"))
            .hint(remedy)
            .raise()
    };
    if local::row("SELECT NOT EXISTS (TABLE shardid.shard_map)", &[]) {
        refuse("there are no shards", "Create them first, as in: CALL shardid.create_shards(64);");
    }
    require_no_distributed_shard();
    local::run(FIX, &[kind.as_str().into()]);
    let fixed: String = local::row("SELECT user_kind FROM feed.config", &[]);
    if fixed != kind {
        refuse(
            &format!("the kind is fixed at '{fixed}'"),
            &format!("To resume, run: CALL feed.setup('{fixed}');"),
        );
    }
}
