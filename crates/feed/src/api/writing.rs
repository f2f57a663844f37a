use pgrx::AnyElement;
use pgrx::prelude::*;
use shardid_pg::context;
use shardid_pg::error::required;

use super::arguments;
use crate::shards::Shards;
use crate::{engagement, posts, subscriptions};

fn write<T>(work: impl FnOnce(&Shards) -> T) -> T {
    context::require_writable(c"a change to the feed");
    Shards::with(work)
}

#[pg_extern(sql = false)]
fn follow(follower: Option<i64>, followee: Option<i64>) -> bool {
    write(|shards| {
        subscriptions::follow(
            shards,
            required(follower, "follower"),
            required(followee, "followee"),
        )
    })
}

#[pg_extern(sql = false)]
fn unfollow(follower: Option<i64>, followee: Option<i64>) -> bool {
    write(|shards| {
        subscriptions::unfollow(
            shards,
            required(follower, "follower"),
            required(followee, "followee"),
        )
    })
}

#[pg_extern(sql = false)]
fn publish(author: Option<i64>, body: Option<AnyElement>, media: Option<AnyElement>) -> i64 {
    let (body, media) = (arguments::body(body), media.map(arguments::media));
    write(|shards| posts::publish(shards, required(author, "author"), &body, media.as_deref()))
}

#[pg_extern(sql = false)]
fn edit(post: Option<i64>, body: Option<AnyElement>) {
    write(|shards| posts::edit(shards, required(post, "post"), &arguments::body(body)));
}

#[pg_extern(sql = false)]
fn remove(post: Option<i64>) {
    write(|shards| posts::remove(shards, required(post, "post")));
}

fn engage(user: Option<i64>, post: Option<i64>, kind: &str, body: Option<&[u8]>) -> Option<i64> {
    write(|shards| {
        engagement::add(shards, required(user, "user_id"), required(post, "post"), kind, body)
    })
}

#[pg_extern(sql = false)]
fn like_post(user: Option<i64>, post: Option<i64>) -> bool {
    engage(user, post, "like", None).is_some()
}

#[pg_extern(sql = false)]
fn unlike_post(user: Option<i64>, post: Option<i64>) -> bool {
    write(|shards| engagement::unlike(shards, required(user, "user_id"), required(post, "post")))
}

#[pg_extern(sql = false)]
fn share_post(user: Option<i64>, post: Option<i64>) {
    engage(user, post, "share", None);
}

#[pg_extern(sql = false)]
fn add_comment(user: Option<i64>, post: Option<i64>, body: Option<AnyElement>) -> Option<i64> {
    engage(user, post, "comment", Some(&arguments::body(body)))
}
