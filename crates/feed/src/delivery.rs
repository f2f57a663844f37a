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

use shardid_core::id;

use crate::ids::UserId;
use crate::shards::Shards;
use crate::statement::Statement;
use crate::{follows, inbox, local, pg, posts};

/// The first keys of the coordinator's advisory locks.
const EVENT_LOCKS: i64 = 0x6665_6501;
const FOLLOW_LOCKS: i64 = 0x6665_6502;
const QUEUE_LOCK: i64 = 0x6665_6503;

#[derive(Clone, Copy)]
pub enum Progress {
    /// Another worker has the event.
    Busy,
    Done,
    /// A batch is delivered, and this follower is next.
    Reached(UserId),
}

/// Keeps other workers away until this transaction ends. One that does many events without
/// committing needs it, since those workers would not see its mirrors and inboxes.
pub fn lock_queue() {
    local::run("SELECT pg_advisory_xact_lock($1::integer, 0)", &[QUEUE_LOCK.into()]);
}

/// Takes an event until this transaction ends, so a worker that dies gives it up at once.
pub fn claim(event: i64) -> bool {
    const CLAIM: &str = "
        SELECT pg_try_advisory_xact_lock_shared($1::integer, 0)
           AND pg_try_advisory_xact_lock($2::integer, hashint8($3))";
    local::row(CLAIM, &[QUEUE_LOCK.into(), EVENT_LOCKS.into(), event.into()])
}

/// Does an event's work, or one batch of it. `alone` says that the whole queue is locked.
pub fn advance(shards: &Shards, event: i64, alone: bool) -> Progress {
    const READ: Statement<(String, UserId, i64, Option<UserId>)> = Statement::new(|shard| {
        format!(
            "SELECT kind, user_id, object_id, resume_from FROM {shard}.feed_events WHERE id = $1"
        )
    });
    let Some((kind, user, object, resume_from)) =
        shards.run(id::shard(event), &READ, &[event.into()]).pop()
    else {
        return Progress::Done;
    };
    let to_followers = |deliver: &dyn Fn(&[UserId])| {
        let (followers, next) = follows::batch(shards, user, resume_from.unwrap_or(UserId::MIN));
        deliver(&followers);
        next.map_or(Progress::Done, Progress::Reached)
    };
    match kind.as_str() {
        "post" if resume_from.is_none() && follows::classify(shards, user) => {}
        "post" => return to_followers(&|followers| inbox::deliver(shards, followers, object)),
        "promotion" => {
            return to_followers(&|followers| inbox::add_celebrity(shards, followers, user));
        }
        "follow" => {
            if !alone {
                lock_follow(user, object);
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
    Progress::Done
}

/// Two events of one pair take turns, so that the later to finish read the later truth.
fn lock_follow(follower: UserId, followee: UserId) {
    const LOCK: &str = "SELECT pg_advisory_xact_lock($1::integer, hash_array(ARRAY[$2, $3]))";
    local::run(LOCK, &[FOLLOW_LOCKS.into(), follower.into(), followee.into()]);
}

/// Records progress with the work if they can commit together, and says whether they can.
/// If not, the work must be on disk before `record` is called.
pub fn record_if_local(shards: &Shards, event: i64, progress: Progress) -> bool {
    let local = shards.is_local(id::shard(event));
    if local {
        record(shards, event, progress);
    } else {
        pg::transaction::commit_durably();
    }
    local
}

pub fn record(shards: &Shards, event: i64, progress: Progress) {
    const FINISH: Statement =
        Statement::new(|shard| format!("DELETE FROM {shard}.feed_events WHERE id = $1"));
    const RESUME: Statement = Statement::new(|shard| {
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
