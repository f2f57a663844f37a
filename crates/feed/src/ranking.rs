//! The ranked feed: the newest posts of the timeline, by score.

use shardid_core::id;

use crate::cursor::Cursor;
use crate::ids::{self, PostId, UserId};
use crate::posts::{self, Counts, Detail, Post};
use crate::shards::Shards;
use crate::timeline::Timeline;
use crate::{engagement, settings};

const HOUR_MS: i64 = 3_600_000;
const INTERACTIONS_WINDOW_MS: i64 = 30 * 24 * HOUR_MS;

/// A later page ranks every post in its cursor's span, which a new follow may have added to.
/// This many times the first page's posts bounds the work.
const GROWTH: usize = 4;

pub struct Ranked {
    pub post: Post,
    pub score: f64,
    pub cursor: String,
}

/// A post from a shard that runs ahead of the clock counts as new.
pub fn score(age_hours: f64, counts: Counts, interactions: i64) -> f64 {
    let engagement =
        1.0 + counts.likes as f64 + 2.0 * counts.comments as f64 + 3.0 * counts.shares as f64;
    engagement * (1.0 + (interactions as f64).ln_1p()) / (1.0 + age_hours.max(0.0)).powf(1.5)
}

pub fn page(shards: &Shards, user: UserId, after: Option<Cursor>, size: usize) -> Vec<Ranked> {
    let limit = settings::inbox_size() as usize * if after.is_some() { GROWTH } else { 1 };
    let cursor = after.unwrap_or_else(|| Cursor::start(user, ids::now_ms()));
    let as_of_ms = cursor.as_of_ms;
    let mut candidates = Timeline::of(shards, user).posts(cursor.span(), limit, Detail::Counts);
    candidates.retain(|post| !cursor.has_seen(post.id));
    candidates.reverse();
    let mut seen: Vec<(PostId, bool)> = candidates.iter().map(|post| (post.id, false)).collect();

    let interactions = engagement::interactions(
        shards,
        user,
        &candidates,
        id::floor(as_of_ms - INTERACTIONS_WINDOW_MS),
    );
    let score_of = |post: &Post| {
        let age_hours = (as_of_ms - id::milliseconds(post.id)) as f64 / HOUR_MS as f64;
        score(age_hours, post.counts, interactions.get(&post.author).copied().unwrap_or(0))
    };
    let mut order: Vec<(f64, usize)> = candidates.iter().map(score_of).zip(0..).collect();
    order.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));

    // Only a post that was removed just now makes this take a second round.
    let mut page = Vec::new();
    let mut order = order.into_iter();
    while page.len() < size && order.len() > 0 {
        let best: Vec<(f64, usize)> = order.by_ref().take(size - page.len()).collect();
        let ids: Vec<PostId> = best.iter().map(|(_, index)| candidates[*index].id).collect();
        let mut whole = posts::fetch(shards, &ids, Detail::Whole);
        for (score, index) in best {
            seen[index].1 = true;
            let Some(found) = whole.iter().position(|post| post.id == candidates[index].id) else {
                continue;
            };
            let post = Post { counts: candidates[index].counts, ..whole.swap_remove(found) };
            page.push(Ranked { post, score, cursor: cursor.advanced(&seen).to_string() });
        }
    }
    page
}
