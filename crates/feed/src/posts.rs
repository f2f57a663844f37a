//! Posts, which live on their author's shard.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use shardid_core::id::{self, Shard};
use shardid_pg::error::{Error, UNKNOWN_OBJECT};
use shardid_pg::row::FromRow;
use shardid_pg::value::{Bytes, Value};

use crate::ids::{PostId, UserId};
use crate::shards::Shards;
use crate::statement::Statement;
use crate::{settings, shortcuts};

pub struct Post {
    pub id: PostId,
    pub author: UserId,
    pub counts: Counts,
    pub body: Bytes,
    pub media: Option<Bytes>,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub likes: i64,
    pub comments: i64,
    pub shares: i64,
}

pub fn publish(shards: &Shards, author: UserId, body: &[u8], media: Option<&[u8]>) -> PostId {
    const PUBLISH: Statement<i64> = Statement::writing(|shard| {
        format!(
            "WITH post AS (INSERT INTO {shard}.feed_posts (author_id, body, media)
                           VALUES ($1, $2, $3::jsonb) RETURNING id)
             INSERT INTO {shard}.feed_events (kind, user_id, object_id)
             SELECT 'post', $1, id FROM post RETURNING object_id"
        )
    });
    let parameters = [author.into(), Some(body).into(), media.into()];
    shards.row(shards.home(author), &PUBLISH, &parameters)
}

pub fn edit(shards: &Shards, post: PostId, body: &[u8]) {
    const EDIT: Statement<i64> = Statement::writing(|shard| {
        format!("UPDATE {shard}.feed_posts SET body = $2 WHERE id = $1 RETURNING id")
    });
    run_on(shards, post, &EDIT, &[Some(body).into()]);
}

/// Its ID stays in inboxes, where readers pass over it. Deleting the post waits for those who
/// are engaging with it, whose rows only a later statement sees.
pub fn remove(shards: &Shards, post: PostId) {
    const REMOVE: Statement<i64> = Statement::writing(|shard| {
        format!(
            "WITH engagements AS (DELETE FROM {shard}.feed_engagements WHERE post_id = $1),
                  counts AS (DELETE FROM {shard}.feed_counts WHERE post_id = $1)
             DELETE FROM {shard}.feed_posts WHERE id = $1 RETURNING id"
        )
    });
    found(shards, post, |shard| shards.run_twice(shard, &REMOVE, &[post.into()]));
}

/// Runs a statement that takes a post as `$1`, and returns no row if there is no such post.
pub fn run_on<R: FromRow>(
    shards: &Shards,
    post: PostId,
    statement: &Statement<R>,
    others: &[Value],
) -> Vec<R> {
    found(shards, post, |shard| shards.run(shard, statement, &[&[post.into()], others].concat()))
}

fn found<R>(shards: &Shards, post: PostId, run: impl FnOnce(Shard) -> Vec<R>) -> Vec<R> {
    let shard = id::shard(post);
    let rows = if shards.exists(shard) { run(shard) } else { Vec::new() };
    if rows.is_empty() {
        Error::new(UNKNOWN_OBJECT, format!("post {post} does not exist")).raise();
    }
    rows
}

#[derive(Clone, Copy)]
pub enum Detail {
    Whole,
    /// With an empty body and no media.
    Counts,
}

/// Those of the posts that still exist, newest first.
pub fn fetch(shards: &Shards, ids: &[PostId], detail: Detail) -> Vec<Post> {
    /// Null for a post that has no stripe.
    type Count = Option<i64>;
    type Whole = (Count, Count, Count, PostId, UserId, Bytes, Option<Bytes>);
    // A row for each stripe: adding them up here is cheaper than starting an aggregate on each shard.
    const WHOLE: Statement<Whole> = Statement::reading(|shard| {
        format!(
            "SELECT likes, comments, shares, id, author_id, body, media FROM {shard}.feed_posts
             LEFT JOIN LATERAL (SELECT * FROM {shard}.feed_counts WHERE post_id = id OFFSET 0) s ON true
             WHERE id = ANY ($1)"
        )
    })
    .or(shortcuts::whole_posts);
    const COUNTS: Statement<(Count, Count, Count, PostId, UserId)> = Statement::reading(|shard| {
        format!(
            "SELECT likes, comments, shares, id, author_id FROM {shard}.feed_posts
             LEFT JOIN LATERAL (SELECT * FROM {shard}.feed_counts WHERE post_id = id OFFSET 0) s ON true
             WHERE id = ANY ($1)"
        )
    })
    .or(shortcuts::counted_posts);
    let without_content = |(likes, comments, shares, id, author): (Count, Count, Count, _, _)| {
        let [likes, comments, shares] = [likes, comments, shares].map(Option::unwrap_or_default);
        Post {
            id,
            author,
            counts: Counts { likes, comments, shares },
            body: Bytes::new(),
            media: None,
        }
    };
    let whole = |(likes, comments, shares, id, author, body, media)| Post {
        body,
        media,
        ..without_content((likes, comments, shares, id, author))
    };
    let mut posts: Vec<Post> = match detail {
        Detail::Whole => shards.gather_ids(&WHOLE, ids).into_iter().map(whole).collect(),
        Detail::Counts => {
            shards.gather_ids(&COUNTS, ids).into_iter().map(without_content).collect()
        }
    };
    posts.sort_unstable_by_key(|post| Reverse(post.id));
    posts.dedup_by(|stripe, post| {
        if stripe.id == post.id {
            post.counts.likes += stripe.counts.likes;
            post.counts.comments += stripe.counts.comments;
            post.counts.shares += stripe.counts.shares;
        }
        stripe.id == post.id
    });
    posts
}

/// The newest `count` IDs that these authors have within a range, newest first.
pub fn newest(
    shards: &Shards,
    authors: &[UserId],
    range: Range<PostId>,
    count: usize,
) -> Vec<PostId> {
    const NEWEST: Statement<i64> = Statement::reading(|shard| {
        format!(
            "SELECT id FROM unnest($1) AS author,
             LATERAL (SELECT id FROM {shard}.feed_posts WHERE author_id = author AND id >= $2 AND id < $3
                      ORDER BY id DESC LIMIT $4) AS posts"
        )
    });
    const OF_FEW: Statement<PostId> = NEWEST.or(shortcuts::newest_posts);
    // For many authors on each shard SQL is faster, because it need not visit the table.
    let homes: BTreeSet<Shard> = authors.iter().map(|author| shards.of_user(*author)).collect();
    let statement = if authors.len() <= 32.max(2 * homes.len()) { &OF_FEW } else { &NEWEST };
    let rows = shards.gather_users(
        statement,
        authors,
        &[range.start.into(), range.end.into(), (count as i64).into()],
    );
    newest_of(rows, count)
}

pub fn newest_of(mut ids: Vec<PostId>, count: usize) -> Vec<PostId> {
    ids.sort_by_key(|id| Reverse(*id));
    ids.dedup();
    ids.truncate(count);
    ids
}

/// What an inbox needs of some authors.
#[derive(Default)]
pub struct RecentPosts {
    /// As many of their newest posts as an inbox keeps, newest first.
    pub ids: Vec<PostId>,
    pub celebrities: Vec<UserId>,
}

pub fn recent(shards: &Shards, authors: &[UserId]) -> RecentPosts {
    // One snapshot for both: a post that it misses must be delivered, or its author listed or promoted later.
    const RECENT: Statement<(Vec<i64>, Vec<i64>)> = Statement::reading(|shard| {
        format!(
            "SELECT ARRAY(SELECT id FROM unnest($1) AS author,
                          LATERAL (SELECT id FROM {shard}.feed_posts WHERE author_id = author
                                   ORDER BY id DESC LIMIT $2) AS posts
                          ORDER BY id DESC LIMIT $2) AS ids,
                    ARRAY(SELECT author_id FROM {shard}.feed_authors
                          WHERE author_id = ANY ($1) AND celebrity) AS celebrities"
        )
    });
    let size = settings::inbox_size();
    let (mut ids, mut celebrities) = (Vec::new(), Vec::new());
    for (its_ids, its_celebrities) in shards.gather_users(&RECENT, authors, &[size.into()]) {
        ids.extend(its_ids);
        celebrities.extend(its_celebrities);
    }
    RecentPosts { ids: newest_of(ids, size as usize), celebrities }
}
