//! Where a reader is in a ranking: which posts are still to come.
//!
//! A position or a score would repeat and skip posts as scores change, and a stored ranking
//! would make every read a write. Posts that are neighbours in time tend to be seen together,
//! so the unseen ones are kept as runs of IDs.

use std::fmt;
use std::ops::{Range, RangeInclusive};

use pgrx::PgSqlErrorCode::ERRCODE_INVALID_TEXT_REPRESENTATION;
use shardid_pg::error::Error;

use crate::ids::{PostId, UserId};

/// More than the longest that the largest `inbox_size` leads to.
pub const MAX_BYTES: usize = 2 << 20;

pub struct Cursor {
    pub user: UserId,
    /// When the first page was ranked, since the epoch. Ages are measured from then.
    pub as_of_ms: i64,
    /// Rising, and apart.
    unseen: Vec<RangeInclusive<PostId>>,
}

impl Cursor {
    /// Before the first page, with nothing seen.
    pub fn start(user: UserId, as_of_ms: i64) -> Self {
        Self { user, as_of_ms, unseen: vec![0..=PostId::MAX] }
    }

    /// `candidates` are the posts that were unseen, rising, each with whether it has been seen since.
    /// Runs only shrink and split, so a post that drops out of the timeline and returns is not repeated.
    pub fn advanced(&self, candidates: &[(PostId, bool)]) -> Self {
        let runs = candidates
            .split(|(_, seen)| *seen)
            .flat_map(|unseen| unseen.chunk_by(|a, b| self.run_of(a.0) == self.run_of(b.0)));
        Self { unseen: runs.map(|run| run[0].0..=run[run.len() - 1].0).collect(), ..*self }
    }

    /// The IDs from the lowest unseen to the highest.
    pub fn span(&self) -> Range<PostId> {
        match (self.unseen.first(), self.unseen.last()) {
            (Some(first), Some(last)) => *first.start()..last.end().saturating_add(1),
            _ => 0..0,
        }
    }

    pub fn has_seen(&self, post: PostId) -> bool {
        self.run_of(post).is_none()
    }

    fn run_of(&self, post: PostId) -> Option<&RangeInclusive<PostId>> {
        let index = self.unseen.partition_point(|run| *run.end() < post);
        self.unseen.get(index).filter(|run| run.contains(&post))
    }

    pub fn parse(text: &str, user: UserId) -> Self {
        let refuse = |reason: &str| -> ! {
            let shown: String = text.chars().take(40).collect();
            refuse(&format!("\"{shown}\" {reason}"))
        };
        match Self::decode(text.trim()) {
            Some(cursor) if cursor.user == user => cursor,
            Some(_) => refuse(&format!("does not belong to user {user}")),
            None => refuse("is malformed"),
        }
    }

    fn decode(text: &str) -> Option<Self> {
        let numbers: Vec<u64> = text
            .split('-')
            .map(|part| u64::from_str_radix(part, 16).ok())
            .collect::<Option<_>>()?;
        let [user, as_of_ms, steps @ .., checksum] = &numbers[..] else { return None };
        if steps.len() % 2 != 0 || *checksum != checksum_of(&numbers[..numbers.len() - 1]) {
            return None;
        }
        let mut id: PostId = 0;
        let mut step = |by: u64| id.checked_add_unsigned(by).inspect(|next| id = *next);
        let unseen = steps
            .chunks(2)
            .map(|run| Some(step(run[0])?..=step(run[1])?))
            .collect::<Option<_>>()?;
        Some(Self { user: user.cast_signed(), as_of_ms: i64::try_from(*as_of_ms).ok()?, unseen })
    }
}

/// `fault` completes "cursor ...".
pub fn refuse(fault: &str) -> ! {
    Error::new(ERRCODE_INVALID_TEXT_REPRESENTATION, format!("cursor {fault}"))
        .hint("Pass the last cursor that feed.ranked returned, or null for the first page.")
        .raise()
}

/// Numbers in hexadecimal: the user, the time, each bound as a step from the last, and a checksum.
impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut numbers = vec![self.user.cast_unsigned(), self.as_of_ms.cast_unsigned()];
        let mut last = 0;
        for bound in self.unseen.iter().flat_map(|run| [*run.start(), *run.end()]) {
            numbers.push(bound.abs_diff(last));
            last = bound;
        }
        numbers.iter().try_for_each(|number| write!(out, "{number:x}-"))?;
        write!(out, "{:x}", checksum_of(&numbers))
    }
}

/// Catches a cursor that was cut short or mistyped. It is no secret: a forged one only picks among the user's own posts.
fn checksum_of(numbers: &[u64]) -> u64 {
    const PRIME: u64 = 16_777_213;
    numbers.iter().fold(1, |sum, number| (sum * 31 + number % PRIME) % PRIME)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of posts 10 to 50, the second and the last are seen.
    fn after_one_page() -> Cursor {
        Cursor::start(-7, 1234).advanced(&[
            (10, false),
            (20, true),
            (30, false),
            (40, false),
            (50, true),
        ])
    }

    #[test]
    fn only_unseen_candidates_are_still_to_come() {
        let cursor = after_one_page();
        assert_eq!(cursor.unseen, [10..=10, 30..=40]);
        assert_eq!(cursor.span(), 10..41);
        assert_eq!([10, 20, 35, 50].map(|post| cursor.has_seen(post)), [false, true, false, true]);
    }

    #[test]
    fn a_seen_post_that_drops_out_is_not_covered_again() {
        let cursor = after_one_page().advanced(&[(10, false), (30, false), (40, false)]);
        assert!(cursor.has_seen(20));
    }

    #[test]
    fn the_text_reads_back_and_no_part_of_it_does() {
        let text = after_one_page().to_string();
        let read = Cursor::decode(&text).unwrap();
        assert_eq!((read.user, read.as_of_ms, read.unseen), (-7, 1234, after_one_page().unseen));
        assert!((0..text.len()).all(|length| Cursor::decode(&text[..length]).is_none()));
    }
}
