//! What a worker does with one event, and why no post is lost.
//!
//! No transaction spans two servers, and IDs do not commit in order, so nothing here relies on
//! either. A post reaches an inbox by delivery if the inbox and the mirrored follow had both
//! committed before the post did. Otherwise the later of the two queued an event in its own
//! transaction, a refill or a backfill, which starts after the post has committed and reads it.
//!
//! A celebrity's posts are not delivered, so the author must get into the inbox instead. The
//! same two events read whether the author is one, and whoever becomes one later has a promotion
//! delivered. An inbox never drops a celebrity, so one who falls below the threshold needs nothing.

use std::cell::RefCell;

use shardid_core::id;

use crate::ids::{PostId, UserId};
use crate::pg::lock::{Held, Lock};
use crate::shards::Shards;
use crate::statement::Statement;
use crate::{follows, inbox, pg, posts};

/// Shards visited in one transaction. A write locks up to five relations in each.
pub const SHARDS_PER_TRANSACTION: usize = 50;

#[derive(Clone, Copy)]
pub enum Progress {
    /// Another worker has the event.
    Busy,
    Done,
    /// A batch is delivered, and this follower is next.
    Reached(UserId),
}

/// Some of an author's followers, and what their inboxes are to get.
pub struct Batch {
    news: News,
    /// A group for each transaction, with a part for each server.
    pub groups: Vec<Vec<Vec<UserId>>>,
    /// Once all of them have it.
    pub progress: Progress,
}

enum News {
    Post(PostId),
    Celebrity(UserId),
}

impl Batch {
    pub fn deliver(&self, shards: &Shards, followers: &[UserId]) {
        match self.news {
            News::Post(post) => inbox::deliver(shards, followers, post),
            News::Celebrity(author) => inbox::add_celebrity(shards, followers, author),
        }
    }

    pub fn part_with(&self, follower: UserId) -> Option<&Vec<UserId>> {
        self.groups.iter().flatten().find(|part| part.contains(&follower))
    }
}

/// Keeps other workers away until this transaction ends. One that does many events without
/// committing needs it, since those workers would not see its mirrors and inboxes.
pub fn lock_queue() {
    Lock::Queue.take();
}

/// An event's locks, held for as many transactions as a batch needs. A worker that dies gives them up at once.
#[derive(Default)]
pub struct Claim(RefCell<Vec<Held>>);

impl Claim {
    /// False if another worker has the event, or the whole queue.
    pub fn take(&self, event: i64) -> bool {
        let keep = |lock: Option<Held>| lock.map(|it| self.0.borrow_mut().push(it)).is_some();
        keep(Lock::Queue.try_share()) && keep(Lock::Event(event).try_hold())
    }
}

/// Does an event's work, or returns its next batch. `alone` says that the whole queue is locked.
pub fn advance(shards: &Shards, event: i64, alone: bool) -> Option<Batch> {
    const READ: Statement<(String, UserId, i64, Option<UserId>)> = Statement::reading(|shard| {
        format!(
            "SELECT kind, user_id, object_id, resume_from FROM {shard}.feed_events WHERE id = $1"
        )
    });
    let (kind, user, object, resume_from) =
        shards.run(id::shard(event), &READ, &[event.into()]).pop()?;
    let to_followers = |news| {
        let (followers, next) = follows::batch(shards, user, resume_from.unwrap_or(UserId::MIN));
        let groups = shards.split(&followers, SHARDS_PER_TRANSACTION);
        let progress = next.map_or(Progress::Done, Progress::Reached);
        (!followers.is_empty()).then_some(Batch { news, groups, progress })
    };
    match kind.as_str() {
        "post" if resume_from.is_none() && follows::classify(shards, user) => {}
        "post" => return to_followers(News::Post(object)),
        "promotion" => return to_followers(News::Celebrity(user)),
        "follow" => {
            // Two events of one pair take turns, so that the later to finish read the later truth.
            if !alone {
                Lock::Follow { follower: user, followee: object }.take();
            }
            follows::mirror(shards, user, object, event);
            follows::classify(shards, object);
        }
        "backfill" => inbox::merge(shards, &[object], &posts::recent(shards, &[user])),
        "refill" => {
            inbox::merge(shards, &[user], &posts::recent(shards, &follows::followees(shards, user)))
        }
        _ => unreachable!("the table checks the kind"),
    }
    None
}

/// Ends a transaction's share of the work. If it is the last, `progress` is recorded with it
/// where they can commit together, and the result says so. If not, the work must be on disk
/// before `record` is called.
pub fn conclude(shards: &Shards, event: i64, progress: Option<Progress>) -> bool {
    if !shards.is_local(id::shard(event)) {
        pg::transaction::commit_durably();
        return false;
    }
    progress.inspect(|progress| record(shards, event, *progress)).is_some()
}

pub fn record(shards: &Shards, event: i64, progress: Progress) {
    const FINISH: Statement =
        Statement::writing(|shard| format!("DELETE FROM {shard}.feed_events WHERE id = $1"));
    const RESUME: Statement = Statement::writing(|shard| {
        format!(
            "UPDATE {shard}.feed_events SET resume_from = greatest(resume_from, $2) WHERE id = $1"
        )
    });
    match progress {
        Progress::Busy => Vec::new(),
        Progress::Done => shards.run(id::shard(event), &FINISH, &[event.into()]),
        Progress::Reached(next) => {
            shards.run(id::shard(event), &RESUME, &[event.into(), next.into()])
        }
    };
}
