//! Preparing a database for the feed, and who may do so.

use crate::error::*;
use crate::pg::spi;

pub const SHARD_SCRIPT: &str = include_str!("../sql/shard.sql");

/// `action` completes "permission denied to ...".
pub fn require_administrator(action: &str) {
    const RIGHT: &str = "
        SELECT has_table_privilege('shardid.shard_map', 'UPDATE'),
               quote_literal(quote_ident(current_user))";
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
    // The shard count is one more than the highest shard that a key can have.
    const FIX: &str = "
        INSERT INTO feed.config (user_kind, shard_count)
        VALUES ($1, (SELECT max(shardid.shard_for(key)) + 1 FROM generate_series(0, 8191) AS key
                     WHERE $1 = 'key'))
        ON CONFLICT DO NOTHING";
    let kind = given.trim().to_lowercase();
    if kind != "key" && kind != "id" {
        let message = format!("\"{given}\" is not a kind of user ID");
        Error::new(ERRCODE_INVALID_PARAMETER_VALUE, message)
            .hint("Give 'id' for IDs that shardid minted, or 'key' for any other integers.")
            .raise();
    }
    let refuse = |reason: &str, remedy: &str| {
        Error::new(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, reason)
            .during(&format!("cannot set up the feed for users of kind '{kind}'"))
            .hint(remedy)
            .raise()
    };
    if spi::query("SELECT FROM shardid.shard_map LIMIT 1", &[]).is_empty() {
        refuse("there are no shards", "Create them first, as in: CALL shardid.create_shards(64);");
    }
    spi::query(FIX, &[kind.as_str().into()]);
    let fixed = spi::query("SELECT user_kind FROM feed.config", &[]).remove(0).string();
    if fixed != kind {
        refuse(
            &format!("the kind is fixed at '{fixed}'"),
            &format!("To resume, run: CALL feed.setup('{fixed}');"),
        );
    }
}
