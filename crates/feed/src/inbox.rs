//! Inboxes. One may hold too much, since readers check each post against the follows, so every
//! change is a union: the order of changes does not matter, and neither does repeating one.
//!
//! What a user's own call does to an inbox is optional, and is skipped if the row is locked.

use shardid_core::id::Shard;

use crate::ids::{PostId, UserId};
use crate::posts::{self, RecentPosts};
use crate::shards::Shards;
use crate::statement::Statement;
use crate::{follows, settings, shortcuts};

/// Reading notes the time at most this often in one period of expiry, so that it rarely writes.
const TOUCHES_PER_EXPIRY: i64 = 200;

pub struct Inbox {
    /// In no order, and perhaps repeated.
    pub ids: Vec<PostId>,
    /// Every followed post from this ID on is in `ids`, or is by one of the `celebrities`.
    pub complete_from: PostId,
    pub celebrities: Vec<UserId>,
}

/// The user's inbox, built now if there is none. Where nothing may be written, a missing
/// one is complete for no ID, which sends the reader to the posts.
pub fn open(shards: &Shards, user: UserId) -> Inbox {
    type Stored = (Vec<PostId>, Vec<PostId>, PostId, Vec<UserId>, bool);
    const READ: Statement<Stored> = Statement::reading(|shard| {
        format!(
            "SELECT older, recent, complete_from, celebrities,
                    read_at < statement_timestamp() - $2 * interval '1 ms'
             FROM {shard}.feed_inboxes WHERE user_id = $1"
        )
    });
    const TOUCH: Statement = Statement::writing(|shard| {
        format!(
            "UPDATE {shard}.feed_inboxes SET read_at = statement_timestamp()
             WHERE user_id = (SELECT user_id FROM {shard}.feed_inboxes WHERE user_id = $1
                              FOR UPDATE SKIP LOCKED)"
        )
    });
    let home = shards.home(user);
    let touch_ms = settings::inbox_expiry_s() * 1000 / TOUCHES_PER_EXPIRY;
    let stored = shards.run(home, &READ, &[user.into(), touch_ms.into()]).pop();
    let Some((mut ids, recent, complete_from, celebrities, is_stale)) = stored else {
        if shards.is_writable(home) {
            return build(shards, user);
        }
        return Inbox { ids: Vec::new(), complete_from: PostId::MAX, celebrities: Vec::new() };
    };
    ids.extend(recent);
    if is_stale && shards.is_writable(home) {
        shards.run_if_possible(home, &TOUCH, &[user.into()]);
    }
    Inbox { ids, complete_from, celebrities }
}

/// Workers cannot see the new inbox until it commits, so it queues a refill for what they deliver meanwhile.
fn build(shards: &Shards, user: UserId) -> Inbox {
    const CREATE: Statement = Statement::writing(|shard| {
        format!(
            "WITH created AS (
                 INSERT INTO {shard}.feed_inboxes (user_id, older, complete_from, celebrities)
                 VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING 1)
             INSERT INTO {shard}.feed_events (kind, user_id) SELECT 'refill', $1 FROM created"
        )
    });
    let RecentPosts { ids, celebrities } = posts::recent(shards, &follows::followees(shards, user));
    let complete_from = ids.get(settings::inbox_size() as usize - 1).copied().unwrap_or(0);
    let parameters = [user.into(), ids[..].into(), complete_from.into(), celebrities[..].into()];
    shards.run_if_possible(shards.of_user(user), &CREATE, &parameters);
    Inbox { ids, complete_from, celebrities }
}

pub fn discard(shards: &Shards, user: UserId) {
    const DISCARD: Statement = Statement::writing(|shard| {
        format!(
            "DELETE FROM {shard}.feed_inboxes
             WHERE user_id = (SELECT user_id FROM {shard}.feed_inboxes WHERE user_id = $1
                              FOR UPDATE SKIP LOCKED)"
        )
    });
    shards.run(shards.of_user(user), &DISCARD, &[user.into()]);
}

/// Adds a post to the inboxes of those users who have one.
pub fn deliver(shards: &Shards, users: &[UserId], post: PostId) {
    const APPEND: Statement<(i64, bool)> = Statement::delivering(|shard| {
        format!(
            "UPDATE {shard}.feed_inboxes SET recent = recent || $2
             WHERE user_id = ANY ($1) AND $2 >= complete_from AND $2 <> ALL (recent)
             RETURNING user_id, cardinality(recent) >= $3"
        )
    });
    let fold_at = (settings::inbox_size() / 16).clamp(1, 64);
    let rows = shards.gather_users(&APPEND, users, &[post.into(), fold_at.into()]);
    let due = rows.into_iter().filter_map(|(user, is_due)| is_due.then_some(user));
    merge(shards, &Vec::from_iter(due), &RecentPosts::default());
}

/// Adds posts to inboxes, and trims them. If the list was cut short it fills them, which
/// lifts `complete_from` above what it left out.
pub fn merge(shards: &Shards, users: &[UserId], posts: &RecentPosts) {
    const MERGE: Statement = Statement::writing(|shard| {
        format!(
            "UPDATE {shard}.feed_inboxes
             SET (older, complete_from) = (
                     SELECT ids, coalesce(ids[$4], complete_from)
                     FROM (SELECT ARRAY(SELECT DISTINCT id FROM unnest(older || recent || $2) AS id
                                        WHERE id >= complete_from ORDER BY id DESC LIMIT $4)
                           OFFSET 0) AS kept (ids)),
                 recent = '{{}}',
                 celebrities = ARRAY(SELECT DISTINCT unnest(celebrities || $3))
             WHERE user_id = ANY ($1)"
        )
    });
    let parameters =
        [posts.ids[..].into(), posts.celebrities[..].into(), settings::inbox_size().into()];
    shards.gather_users(&MERGE, users, &parameters);
}

/// Tells inboxes to fetch an author's posts when they are read.
pub fn add_celebrity(shards: &Shards, users: &[UserId], author: UserId) {
    const ADD: Statement = Statement::writing(|shard| {
        format!(
            "UPDATE {shard}.feed_inboxes SET celebrities = celebrities || $2
             WHERE user_id = ANY ($1) AND $2 <> ALL (celebrities)"
        )
    });
    shards.gather_users(&ADD, users, &[author.into()]);
}

/// Drops a batch of each shard's unread inboxes, and says whether there were any.
pub fn expire(shards: &Shards, among: &[Shard]) -> bool {
    const EXPIRE: Statement<i64> = Statement::writing(|shard| {
        format!(
            "DELETE FROM {shard}.feed_inboxes
             WHERE user_id = ANY (ARRAY(SELECT user_id FROM {shard}.feed_inboxes
                                        WHERE read_at < statement_timestamp() - $1 * interval '1 s'
                                        LIMIT 100 FOR UPDATE SKIP LOCKED))
             RETURNING user_id"
        )
    })
    .or(shortcuts::no_expired_inbox);
    !shards.gather_from(&EXPIRE, among, &[settings::inbox_expiry_s().into()]).is_empty()
}
