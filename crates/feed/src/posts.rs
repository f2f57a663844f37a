//! Posts, which live on their author's shard.

use std::cmp::Reverse;
use std::ops::Range;

use crate::error::*;
use crate::id::{self, PostId, UserId};
use crate::shards::{Shards, Statement};
use crate::value::{Row, Text, Value};
use crate::{settings, shortcuts};

pub struct Post {
    pub id: PostId,
    pub author: UserId,
    pub counts: Counts,
    pub body: Text,
    pub media: Option<Text>,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub likes: i64,
    pub comments: i64,
    pub shares: i64,
}

pub fn publish(shards: &Shards, author: UserId, body: &[u8], media: Option<&[u8]>) -> PostId {
    const PUBLISH: Statement = Statement::query(
        "WITH post AS (INSERT INTO {shard}.feed_posts (author_id, body, media)
                       VALUES ($1, $2, $3::jsonb) RETURNING id)
         INSERT INTO {shard}.feed_events (kind, user_id, object_id)
         SELECT 'post', $1, id FROM post RETURNING object_id",
        "id bigint",
    );
    let parameters = [author.into(), Some(body).into(), media.into()];
    shards.run(shards.home(author), &PUBLISH, &parameters).remove(0).int()
}

pub fn edit(shards: &Shards, post: PostId, body: &[u8]) {
    const EDIT: Statement = Statement::query(
        "UPDATE {shard}.feed_posts SET body = $2 WHERE id = $1 RETURNING id",
        "id bigint",
    );
    run_on(shards, post, &EDIT, &[Some(body).into()]);
}

/// Its ID stays in inboxes, where readers pass over it.
pub fn remove(shards: &Shards, post: PostId) {
    const REMOVE: Statement = Statement::query(
        "WITH engagements AS (DELETE FROM {shard}.feed_engagements WHERE post_id = $1),
              counts AS (DELETE FROM {shard}.feed_counts WHERE post_id = $1)
         DELETE FROM {shard}.feed_posts WHERE id = $1 RETURNING id",
        "id bigint",
    );
    run_on(shards, post, &REMOVE, &[]);
}

/// Runs a statement that takes a post as `$1`, and returns no row if there is no such post.
pub fn run_on(shards: &Shards, post: PostId, statement: &Statement, others: &[Value]) -> Vec<Row> {
    let (shard, parameters) = (id::shard(post), [&[post.into()], others].concat());
    let rows =
        if shards.exists(shard) { shards.run(shard, statement, &parameters) } else { Vec::new() };
    if rows.is_empty() {
        Error::new(ERRCODE_UNDEFINED_OBJECT, format!("post {post} does not exist")).raise();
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
    // A row for each stripe: adding them up here is cheaper than starting an aggregate on each shard.
    const WHOLE: Statement = Statement::query(
        "SELECT likes, comments, shares, id, author_id, body, media FROM {shard}.feed_posts
         LEFT JOIN LATERAL (SELECT * FROM {shard}.feed_counts WHERE post_id = id OFFSET 0) s ON true
         WHERE id = ANY ($1)",
        "likes bigint, comments bigint, shares bigint, id bigint, author_id bigint,
         body text, media text",
    )
    .or(shortcuts::whole_posts);
    const COUNTS: Statement = Statement::query(
        "SELECT likes, comments, shares, id, author_id FROM {shard}.feed_posts
         LEFT JOIN LATERAL (SELECT * FROM {shard}.feed_counts WHERE post_id = id OFFSET 0) s ON true
         WHERE id = ANY ($1)",
        "likes bigint, comments bigint, shares bigint, id bigint, author_id bigint",
    )
    .or(shortcuts::counted_posts);
    let statement = match detail {
        Detail::Whole => &WHOLE,
        Detail::Counts => &COUNTS,
    };
    let mut posts: Vec<Post> =
        shards.gather_ids(statement, ids).into_iter().map(|row| read(row, detail)).collect();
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

fn read(mut row: Row, detail: Detail) -> Post {
    let mut count = || row.nullable(Row::int).unwrap_or(0);
    let counts = Counts { likes: count(), comments: count(), shares: count() };
    let post = Post { id: row.int(), author: row.int(), counts, body: Text::new(), media: None };
    match detail {
        Detail::Whole => Post { body: row.text(), media: row.nullable(Row::text), ..post },
        Detail::Counts => post,
    }
}

/// The newest `count` IDs that these authors have within a range, newest first.
pub fn newest(
    shards: &Shards,
    authors: &[UserId],
    range: Range<PostId>,
    count: usize,
) -> Vec<PostId> {
    const NEWEST: Statement = Statement::query(
        "SELECT id FROM unnest($1) AS author,
         LATERAL (SELECT id FROM {shard}.feed_posts WHERE author_id = author AND id >= $2 AND id < $3
                  ORDER BY id DESC LIMIT $4) AS posts",
        "id bigint",
    );
    const OF_FEW: Statement = NEWEST.or(shortcuts::newest_posts);
    // For many authors SQL is faster, because it need not visit the table.
    let statement = if authors.len() <= 32 { &OF_FEW } else { &NEWEST };
    let rows = shards.gather_users(
        statement,
        authors,
        &[range.start.into(), range.end.into(), (count as i64).into()],
    );
    newest_of(rows.into_iter().map(|mut row| row.int()).collect(), count)
}

pub fn newest_of(mut ids: Vec<PostId>, count: usize) -> Vec<PostId> {
    ids.sort_by_key(|id| Reverse(*id));
    ids.dedup();
    ids.truncate(count);
    ids
}

/// What an inbox needs of some authors.
#[derive(Default)]
pub struct Harvest {
    /// As many of their newest posts as an inbox keeps, newest first.
    pub ids: Vec<PostId>,
    pub celebrities: Vec<UserId>,
}

pub fn harvest(shards: &Shards, authors: &[UserId]) -> Harvest {
    // One snapshot for both: a post that it misses must be delivered, or its author listed or promoted later.
    const HARVEST: Statement = Statement::query(
        "SELECT ARRAY(SELECT id FROM unnest($1) AS author,
                      LATERAL (SELECT id FROM {shard}.feed_posts WHERE author_id = author
                               ORDER BY id DESC LIMIT $2) AS posts
                      ORDER BY id DESC LIMIT $2) AS ids,
                ARRAY(SELECT author_id FROM {shard}.feed_authors
                      WHERE author_id = ANY ($1) AND celebrity) AS celebrities",
        "ids bigint[], celebrities bigint[]",
    );
    let size = settings::inbox_size();
    let (mut ids, mut celebrities) = (Vec::new(), Vec::new());
    for mut row in shards.gather_users(&HARVEST, authors, &[size.into()]) {
        ids.extend(row.ints());
        celebrities.extend(row.ints());
    }
    Harvest { ids: newest_of(ids, size as usize), celebrities }
}
