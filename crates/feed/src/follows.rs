//! Who follows whom. The truth is on the follower's shard; workers copy it to the author's.

use std::collections::HashSet;

use shardid_pg::value::Value;

use crate::ids::UserId;
use crate::shards::Shards;
use crate::statement::Statement;
use crate::{settings, shortcuts};

pub fn followees(shards: &Shards, follower: UserId) -> Vec<UserId> {
    const ALL: Statement<Vec<i64>> = Statement::reading(|shard| {
        format!("SELECT ARRAY(SELECT followee_id FROM {shard}.feed_follows WHERE follower_id = $1)")
    });
    shards.row(shards.of_user(follower), &ALL, &[follower.into()])
}

/// Those of `authors` whom the user follows.
pub fn among(shards: &Shards, follower: UserId, mut authors: Vec<UserId>) -> HashSet<UserId> {
    // OFFSET keeps the planner from reading all of the user's follows instead.
    const AMONG: Statement<i64> = Statement::reading(|shard| {
        format!(
            "SELECT author FROM unnest($2) AS author
             WHERE EXISTS (SELECT FROM {shard}.feed_follows
                           WHERE follower_id = $1 AND followee_id = author OFFSET 0)"
        )
    })
    .or(shortcuts::followed);
    authors.sort_unstable();
    authors.dedup();
    let rows =
        shards.run(shards.of_user(follower), &AMONG, &[follower.into(), Value::Ints(authors)]);
    rows.into_iter().collect()
}

/// Makes the author's shard agree with the follower's, and queues a backfill if the follow stands.
/// `event` keeps a removal that a dead worker left on its way from undoing a later follow.
pub fn mirror(shards: &Shards, follower: UserId, author: UserId, event: i64) {
    const ADD: Statement = Statement::writing(|shard| {
        format!(
            "WITH added AS (INSERT INTO {shard}.feed_followers VALUES ($1, $2, $3)
                            ON CONFLICT DO NOTHING RETURNING 1),
                  confirmed AS (UPDATE {shard}.feed_followers SET event_id = $3
                                WHERE author_id = $1 AND follower_id = $2 AND event_id < $3),
                  counted AS (INSERT INTO {shard}.feed_authors AS author SELECT $1, 1 FROM added
                              ON CONFLICT (author_id) DO UPDATE SET followers = author.followers + 1)
             INSERT INTO {shard}.feed_events (kind, user_id, object_id) VALUES ('backfill', $1, $2)"
        )
    });
    const REMOVE: Statement = Statement::writing(|shard| {
        format!(
            "WITH removed AS (DELETE FROM {shard}.feed_followers
                              WHERE author_id = $1 AND follower_id = $2 AND event_id <= $3 RETURNING 1)
             UPDATE {shard}.feed_authors SET followers = followers - 1
             WHERE author_id = $1 AND EXISTS (TABLE removed)"
        )
    });
    let statement = if among(shards, follower, vec![author]).is_empty() { &REMOVE } else { &ADD };
    shards.run(shards.of_user(author), statement, &[author.into(), follower.into(), event.into()]);
}

/// Holds the author against the threshold, queues a promotion if they have passed it, and
/// says whether they are a celebrity.
pub fn classify(shards: &Shards, author: UserId) -> bool {
    const CLASSIFY: Statement<bool> = Statement::writing(|shard| {
        format!(
            "WITH changed AS (UPDATE {shard}.feed_authors SET celebrity = followers > $2
                              WHERE author_id = $1 AND celebrity <> (followers > $2)
                              RETURNING celebrity),
                  queued AS (INSERT INTO {shard}.feed_events (kind, user_id)
                             SELECT 'promotion', $1 FROM changed WHERE celebrity)
             SELECT coalesce((TABLE changed),
                             (SELECT celebrity FROM {shard}.feed_authors WHERE author_id = $1), false)"
        )
    });
    let parameters = [author.into(), settings::celebrity_threshold().into()];
    shards.row(shards.of_user(author), &CLASSIFY, &parameters)
}

/// One batch of an author's followers, and the first of the next batch if there is one.
pub fn batch(shards: &Shards, author: UserId, from: UserId) -> (Vec<UserId>, Option<UserId>) {
    const BATCH: Statement<Vec<i64>> = Statement::reading(|shard| {
        format!(
            "SELECT ARRAY(SELECT follower_id FROM {shard}.feed_followers
                          WHERE author_id = $1 AND follower_id >= $2 ORDER BY 1 LIMIT $3 + 1)"
        )
    });
    let size = settings::batch_size();
    let mut followers =
        shards.row(shards.of_user(author), &BATCH, &[author.into(), from.into(), size.into()]);
    let next = if followers.len() as i64 > size { followers.pop() } else { None };
    (followers, next)
}
