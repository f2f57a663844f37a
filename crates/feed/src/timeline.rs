//! A user's timeline: the inbox, the celebrities beside it, and the posts themselves below its end.

use std::cell::OnceCell;
use std::ops::Range;

use crate::follows;
use crate::ids::{PostId, UserId};
use crate::inbox::{self, Inbox};
use crate::posts::{self, Detail, Post};
use crate::shards::Shards;

pub struct Timeline<'a> {
    shards: &'a Shards,
    user: UserId,
    inbox: Inbox,
    followees: OnceCell<Vec<UserId>>,
}

impl<'a> Timeline<'a> {
    pub fn of(shards: &'a Shards, user: UserId) -> Self {
        Self { shards, user, inbox: inbox::open(shards, user), followees: OnceCell::new() }
    }

    /// The newest `count` posts within a range of IDs, newest first.
    pub fn posts(&self, mut range: Range<PostId>, count: usize, detail: Detail) -> Vec<Post> {
        let mut page = Vec::new();
        let mut wanted = count;
        loop {
            let ids = self.ids(range.clone(), wanted);
            page.extend(self.followed(posts::fetch(self.shards, &ids, detail)));
            if page.len() >= count || ids.len() < wanted {
                page.truncate(count);
                return page;
            }
            // Some were removed or unfollowed. Ask for more each time, in case many were.
            range.end = ids[wanted - 1];
            wanted = (wanted * 2).min(count.max(1000));
        }
    }

    /// The newest `count` candidates within a range, newest first.
    fn ids(&self, range: Range<PostId>, count: usize) -> Vec<PostId> {
        let covered = range.start.max(self.inbox.complete_from)..range.end;
        let mut ids = Vec::new();
        if !covered.is_empty() {
            ids = posts::newest_of(
                self.inbox.ids.iter().copied().filter(|id| covered.contains(id)).collect(),
                count,
            );
            // If the inbox fills the page, only a newer post can displace one of its own.
            let rivals = ids.get(count - 1).copied().unwrap_or(covered.start)..covered.end;
            ids.extend(posts::newest(self.shards, &self.inbox.celebrities, rivals, count));
            ids = posts::newest_of(ids, count);
        }
        let beyond = range.start..range.end.min(self.inbox.complete_from);
        if ids.len() < count && !beyond.is_empty() {
            let followees =
                self.followees.get_or_init(|| follows::followees(self.shards, self.user));
            ids.extend(posts::newest(self.shards, followees, beyond, count - ids.len()));
        }
        ids
    }

    fn followed(&self, mut posts: Vec<Post>) -> Vec<Post> {
        let followed =
            follows::among(self.shards, self.user, posts.iter().map(|post| post.author).collect());
        posts.retain(|post| followed.contains(&post.author));
        posts
    }
}
