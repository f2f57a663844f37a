// pgrx reads a function's columns from its signature, so they cannot go behind an alias.
#![allow(clippy::type_complexity)]

use pgrx::AnyElement;
use pgrx::prelude::*;
use shardid_pg::error::{Error, OUT_OF_RANGE, required};

use super::arguments::{self, page_size};
use crate::engagement;
use crate::pg::jsonb;
use crate::posts::{Counts, Detail, Post};
use crate::ranking::{self, Ranked};
use crate::shards::Shards;
use crate::timeline::Timeline;

#[pg_extern(sql = false)]
fn timeline(
    user: Option<i64>,
    before: Option<i64>,
    size: Option<i64>,
) -> TableIterator<
    'static,
    (
        name!(post_id, i64),
        name!(author_id, i64),
        name!(body, Vec<u8>),
        name!(media, Option<AnyElement>),
        name!(likes, i64),
        name!(comments, i64),
        name!(shares, i64),
    ),
> {
    let (user, range, size) =
        (required(user, "user_id"), 0..before.unwrap_or(i64::MAX), page_size(size));
    let posts = Shards::with(|shards| Timeline::of(shards, user).posts(range, size, Detail::Whole));
    TableIterator::new(posts.into_iter().map(|Post { id, author, counts, body, media }| {
        (
            id,
            author,
            body,
            media.and_then(jsonb::from_text),
            counts.likes,
            counts.comments,
            counts.shares,
        )
    }))
}

#[pg_extern(sql = false)]
fn ranked(
    user: Option<i64>,
    after: Option<AnyElement>,
    size: Option<i64>,
) -> TableIterator<
    'static,
    (
        name!(post_id, i64),
        name!(author_id, i64),
        name!(body, Vec<u8>),
        name!(media, Option<AnyElement>),
        name!(likes, i64),
        name!(comments, i64),
        name!(shares, i64),
        name!(score, f64),
        name!(cursor, String),
    ),
> {
    let (user, size) = (required(user, "user_id"), page_size(size));
    let after = after.map(|text| arguments::cursor(text, user));
    let page = Shards::with(|shards| ranking::page(shards, user, after, size));
    TableIterator::new(page.into_iter().map(|Ranked { post, score, cursor }| {
        let (media, Counts { likes, comments, shares }) =
            (post.media.and_then(jsonb::from_text), post.counts);
        (post.id, post.author, post.body, media, likes, comments, shares, score, cursor)
    }))
}

#[pg_extern(sql = false)]
fn comments(
    post: Option<i64>,
    before: Option<i64>,
    size: Option<i64>,
) -> TableIterator<'static, (name!(comment_id, i64), name!(user_id, i64), name!(body, Vec<u8>))> {
    let (post, before, size) =
        (required(post, "post"), before.unwrap_or(i64::MAX), page_size(size));
    TableIterator::new(Shards::with(|shards| engagement::comments(shards, post, before, size)))
}

#[pg_extern(sql = false)]
fn score(age_hours: f64, likes: i64, comments: i64, shares: i64, interactions: i64) -> f64 {
    let refuse = |what: String| Error::new(OUT_OF_RANGE, format!("cannot score {what}")).raise();
    for (count, name) in [
        (likes, "likes"),
        (comments, "comments"),
        (shares, "shares"),
        (interactions, "interactions"),
    ] {
        if count < 0 {
            refuse(format!("{count} {name}"));
        }
    }
    if age_hours.is_nan() {
        refuse("an age of NaN".into());
    }
    ranking::score(age_hours, Counts { likes, comments, shares }, interactions)
}
