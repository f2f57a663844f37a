//! Preparing a database for the feed, and who may do so.

use crate::error::*;
use crate::pg::spi;

pub const SHARD_SCRIPT: &str = include_str!("../sql/shard.sql");

/// `action` completes "permission denied to ...".
pub fn require_administrator(action: &str) {
    const RIGHT: &str = "SELECT has_table_privilege('shardid.shard_map', 'UPDATE'), quote_literal(quote_ident(current_user))";
    let mut row = spi::query(RIGHT, &[]).remove(0);
    if !row.bool() {
        Error::new(ERRCODE_INSUFFICIENT_PRIVILEGE, format!("permission denied to {action}"))
            .hint(format!(
                "As the owner of shardid, run: SELECT shardid.grant_admin({});",
                row.string()
            ))
            .raise();
    }
}

pub fn fix_user_kind(given: &str) {
    let kind = given.trim().to_lowercase();
    if kind != "key" && kind != "id" {
        Error::new(
            ERRCODE_INVALID_PARAMETER_VALUE,
            format!("\"{given}\" is not a kind of user ID"),
        )
        .hint("Give 'id' for IDs that shardid minted, or 'key' for any other integers.")
        .raise();
    }
    spi::query(
        "INSERT INTO feed.config (user_kind) VALUES ($1) ON CONFLICT DO NOTHING",
        &[kind.as_str().into()],
    );

    const STATE: &str = "
        SELECT user_kind, EXISTS (SELECT FROM shardid.shard_map)
                          AND (user_kind = 'id' OR EXISTS (SELECT FROM shardid.config WHERE shard_count > 0))
        FROM feed.config";
    let mut row = spi::query(STATE, &[]).remove(0);
    let (fixed, has_shards) = (row.string(), row.bool());
    let refuse = |reason: &str, remedy: &str| {
        Error::new(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, reason)
            .during(&format!("cannot set up the feed for users of kind '{kind}'"))
            .hint(remedy)
            .raise()
    };
    if fixed != kind {
        refuse(
            &format!("the kind is fixed at '{fixed}'"),
            &format!("To resume, run: CALL feed.setup('{fixed}');"),
        );
    }
    if !has_shards {
        refuse(
            "the shards are not created yet",
            "Create them first, as in: CALL shardid.create_shards(64);",
        );
    }
}
