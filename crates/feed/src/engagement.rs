//! Likes, shares and comments, which live on the post's shard.

use std::collections::{BTreeSet, HashMap};

use shardid_core::id::{self, Shard};
use shardid_pg::value::Bytes;

use crate::ids::{PostId, UserId};
use crate::posts::{self, Post};
use crate::shards::Shards;
use crate::shortcuts;
use crate::statement::Statement;

/// A statement that makes a `change` to the engagements of post `$1` and counts it, `sign`
/// times, in a stripe that no other transaction holds. It returns the ID changed, or null.
/// The change reads `post`, whose lock makes it take turns with a removal and with nothing else.
fn counted(shard: &str, sign: i32, change: &str) -> String {
    format!(
        "WITH post AS (SELECT id, author_id FROM {shard}.feed_posts WHERE id = $1 FOR KEY SHARE),
         changed AS ({change} RETURNING id, kind, {sign} AS sign),
         delta AS (SELECT sign * (kind = 'like')::integer AS likes,
                          sign * (kind = 'comment')::integer AS comments,
                          sign * (kind = 'share')::integer AS shares FROM changed),
         free AS (SELECT stripe FROM {shard}.feed_counts
                  WHERE post_id = $1 AND EXISTS (TABLE delta)
                  LIMIT 1 FOR UPDATE SKIP LOCKED),
         updated AS (UPDATE {shard}.feed_counts AS counts
                     SET likes = counts.likes + delta.likes,
                         comments = counts.comments + delta.comments,
                         shares = counts.shares + delta.shares
                     FROM delta WHERE post_id = $1 AND stripe = (TABLE free)),
         inserted AS (INSERT INTO {shard}.feed_counts (post_id, likes, comments, shares)
                      SELECT $1, * FROM delta WHERE NOT EXISTS (TABLE free))
         SELECT (SELECT id FROM changed) FROM post"
    )
}

/// Returns the engagement's ID, or `None` for a second like.
pub fn add(
    shards: &Shards,
    user: UserId,
    post: PostId,
    kind: &str,
    body: Option<&[u8]>,
) -> Option<i64> {
    const ADD: Statement<Option<i64>> = Statement::writing(|shard| {
        let change = format!(
            "INSERT INTO {shard}.feed_engagements (post_id, author_id, user_id, kind, body)
             SELECT $1, author_id, $2, $3, $4 FROM post
             ON CONFLICT (post_id, user_id) WHERE kind = 'like' DO NOTHING"
        );
        counted(shard, 1, &change)
    });
    posts::run_on(shards, post, &ADD, &[user.into(), kind.into(), body.into()]).remove(0)
}

pub fn unlike(shards: &Shards, user: UserId, post: PostId) -> bool {
    const UNLIKE: Statement<Option<i64>> = Statement::writing(|shard| {
        let change = format!(
            "DELETE FROM {shard}.feed_engagements
             WHERE post_id = (SELECT id FROM post) AND user_id = $2 AND kind = 'like'"
        );
        counted(shard, -1, &change)
    });
    posts::run_on(shards, post, &UNLIKE, &[user.into()]).remove(0).is_some()
}

/// Each comment's ID, writer and body, newest first.
pub fn comments(
    shards: &Shards,
    post: PostId,
    before: i64,
    size: usize,
) -> Vec<(i64, UserId, Bytes)> {
    const COMMENTS: Statement<(Option<i64>, Option<UserId>, Option<Bytes>)> =
        Statement::reading(|shard| {
            format!(
                "SELECT page.* FROM {shard}.feed_posts AS post
             LEFT JOIN (SELECT id, user_id, body FROM {shard}.feed_engagements
                        WHERE post_id = $1 AND kind = 'comment' AND id < $2
                        ORDER BY id DESC LIMIT $3) AS page ON true
             WHERE post.id = $1 ORDER BY page.id DESC"
            )
        });
    let rows = posts::run_on(shards, post, &COMMENTS, &[before.into(), (size as i64).into()]);
    // A post with no comment has one row of nulls.
    rows.into_iter().filter_map(|(id, user, body)| Some((id?, user?, body?))).collect()
}

/// How often a user has engaged with the authors of these posts, from the ID `since` on.
pub fn interactions(
    shards: &Shards,
    user: UserId,
    posts: &[Post],
    since: i64,
) -> HashMap<UserId, i64> {
    const INTERACTIONS: Statement<(i64, i64)> = Statement::reading(|shard| {
        format!(
            "SELECT author_id, count(*) FROM {shard}.feed_engagements
             WHERE user_id = $1 AND id >= $2 GROUP BY 1"
        )
    })
    .or(shortcuts::interactions);
    let homes: BTreeSet<Shard> = posts.iter().map(|post| id::shard(post.id)).collect();
    let rows =
        shards.gather_from(&INTERACTIONS, &Vec::from_iter(homes), &[user.into(), since.into()]);
    rows.into_iter().collect()
}
