//! The lookups that visit many shards, made on a local shard's indexes directly.
//!
//! A page reads a row or two from each of many shards, so starting the executor costs more than
//! the reading. Each function returns the rows of the statement that names it, or `None` to
//! leave it to that statement.

use std::collections::BTreeMap;

use shardid_pg::row::FromRow;
use shardid_pg::value::Value;

use crate::pg::index::{Key, Reader};

pub fn whole_posts(schema: &str, parameters: &[Value]) -> Option<Vec<Vec<Value>>> {
    posts(schema, parameters, &["id", "author_id", "body", "media"])
}

pub fn counted_posts(schema: &str, parameters: &[Value]) -> Option<Vec<Vec<Value>>> {
    posts(schema, parameters, &["id", "author_id"])
}

/// Each post's stripes, or nulls if it has none, followed by its `columns`.
fn posts(schema: &str, parameters: &[Value], columns: &[&str]) -> Option<Vec<Vec<Value>>> {
    let [Value::Ints(ids)] = parameters else { return None };
    let mut posts = Reader::open(schema, c"feed_posts", c"feed_posts_pkey", columns)?;
    let kinds = ["likes", "comments", "shares"];
    let mut counts = Reader::open(schema, c"feed_counts", c"feed_counts_pkey", &kinds)?;
    let mut rows = Vec::new();
    for key in ids.iter().map(|id| [Key::Equal(1, *id)]) {
        let Some(post) = posts.last(key, 1).pop() else { continue };
        let mut stripes = counts.last(key, usize::MAX);
        if stripes.is_empty() {
            stripes.push(vec![Value::Null; kinds.len()]);
        }
        rows.extend(stripes.iter().map(|stripe| [&stripe[..], &post].concat()));
    }
    Some(rows)
}

pub fn newest_posts(schema: &str, parameters: &[Value]) -> Option<Vec<Vec<Value>>> {
    let [Value::Ints(authors), Value::Int(from), Value::Int(before), Value::Int(count)] =
        parameters
    else {
        return None;
    };
    let mut posts = Reader::open(schema, c"feed_posts", c"feed_posts_by_author", &["id"])?;
    let newest = |author: &i64| {
        let keys = [Key::Equal(1, *author), Key::AtLeast(2, *from), Key::Below(2, *before)];
        posts.last(keys, *count as usize)
    };
    Some(authors.iter().flat_map(newest).collect())
}

pub fn followed(schema: &str, parameters: &[Value]) -> Option<Vec<Vec<Value>>> {
    let [Value::Int(follower), Value::Ints(authors)] = parameters else { return None };
    let mut follows =
        Reader::open(schema, c"feed_follows", c"feed_follows_pkey", &["followee_id"])?;
    let find = |author: &i64| follows.last([Key::Equal(1, *follower), Key::Equal(2, *author)], 1);
    Some(authors.iter().flat_map(find).collect())
}

pub fn interactions(schema: &str, parameters: &[Value]) -> Option<Vec<Vec<Value>>> {
    /// More are left to SQL, which counts them without keeping them.
    const MOST: usize = 1000;
    let [Value::Int(user), Value::Int(since)] = parameters else { return None };
    let rows =
        Reader::open(schema, c"feed_engagements", c"feed_engagements_by_user", &["author_id"])?
            .last([Key::Equal(1, *user), Key::AtLeast(2, *since)], MOST);
    (rows.len() < MOST).then(|| {
        let mut counts: BTreeMap<i64, i64> = BTreeMap::new();
        rows.into_iter().for_each(|row| *counts.entry(i64::read(row)).or_default() += 1);
        counts.into_iter().map(|(author, count)| vec![author.into(), count.into()]).collect()
    })
}

/// Answers only where there is nothing to do, as on most shards at most times.
pub fn empty_queue(schema: &str, _: &[Value]) -> Option<Vec<Vec<Value>>> {
    let mut events = Reader::open(schema, c"feed_events", c"feed_events_pkey", &[])?;
    Some(events.last([Key::AtLeast(1, i64::MIN)], 1)).filter(Vec::is_empty)
}

/// Likewise.
pub fn no_expired_inbox(schema: &str, parameters: &[Value]) -> Option<Vec<Vec<Value>>> {
    let [Value::Int(seconds)] = parameters else { return None };
    let mut inboxes = Reader::open(schema, c"feed_inboxes", c"feed_inboxes_by_read_at", &[])?;
    Some(inboxes.last([Key::OlderThan(1, *seconds)], 1)).filter(Vec::is_empty)
}
