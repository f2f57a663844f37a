//! Following and unfollowing.

use shardid_pg::error::{Error, INVALID_ARGUMENT};

use crate::ids::UserId;
use crate::inbox;
use crate::shards::Shards;
use crate::statement::Statement;

pub fn follow(shards: &Shards, follower: UserId, followee: UserId) -> bool {
    const FOLLOW: Statement<i64> = Statement::writing(|shard| {
        format!(
            "WITH added AS (INSERT INTO {shard}.feed_follows VALUES ($1, $2)
                            ON CONFLICT DO NOTHING RETURNING 1)
             INSERT INTO {shard}.feed_events (kind, user_id, object_id)
             SELECT 'follow', $1, $2 FROM added RETURNING id"
        )
    });
    if follower == followee {
        let message = format!("user {follower} cannot follow themselves");
        Error::new(INVALID_ARGUMENT, message).raise();
    }
    change(shards, &FOLLOW, follower, followee)
}

pub fn unfollow(shards: &Shards, follower: UserId, followee: UserId) -> bool {
    const UNFOLLOW: Statement<i64> = Statement::writing(|shard| {
        format!(
            "WITH removed AS (DELETE FROM {shard}.feed_follows
                              WHERE follower_id = $1 AND followee_id = $2 RETURNING 1)
             INSERT INTO {shard}.feed_events (kind, user_id, object_id)
             SELECT 'follow', $1, $2 FROM removed RETURNING id"
        )
    });
    change(shards, &UNFOLLOW, follower, followee)
}

fn change(shards: &Shards, statement: &Statement<i64>, follower: UserId, followee: UserId) -> bool {
    // No worker could finish an event that names a shard that does not exist.
    shards.home(followee);
    let changed = !shards
        .run(shards.home(follower), statement, &[follower.into(), followee.into()])
        .is_empty();
    if changed {
        // So that the next page shows the change without waiting for a worker.
        inbox::discard(shards, follower);
    }
    changed
}
