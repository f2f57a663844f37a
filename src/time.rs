//! Between `timestamptz` and the Unix milliseconds in which the core counts.

use pgrx::datum::{Interval, TimestampWithTimeZone as Timestamp};
use shardid_pg::error::{Error, TIME_OUT_OF_RANGE};

/// PostgreSQL counts microseconds from 2000-01-01 00:00 UTC.
const POSTGRES_EPOCH_MS: i64 = 946_684_800_000;

/// Rounds down. The infinities become times beyond the range of any epoch.
#[inline]
pub fn unix_ms(at: Timestamp) -> i64 {
    match at.into_inner() {
        infinite @ (i64::MIN | i64::MAX) => infinite / 2,
        micros => micros.div_euclid(1000) + POSTGRES_EPOCH_MS,
    }
}

/// An epoch given by a user, which must be finite.
#[inline]
pub fn epoch_ms(epoch: Timestamp) -> i64 {
    if [i64::MIN, i64::MAX].contains(&epoch.into_inner()) {
        Error::new(TIME_OUT_OF_RANGE, format!("epoch {epoch} is not a finite time")).raise();
    }
    unix_ms(epoch)
}

#[inline]
pub fn timestamp(unix_ms: i64) -> Timestamp {
    representable(unix_ms).unwrap_or_else(|| {
        Error::new(
            TIME_OUT_OF_RANGE,
            format!("{unix_ms} ms after 1970 is out of range for a timestamp"),
        )
        .raise()
    })
}

/// A time as a message shows it.
pub fn describe(unix_ms: i64) -> String {
    match representable(unix_ms) {
        Some(at) => at.to_string(),
        None if unix_ms < 0 => "-infinity".into(),
        None => "infinity".into(),
    }
}

#[inline]
fn representable(unix_ms: i64) -> Option<Timestamp> {
    Timestamp::try_from(unix_ms.checked_sub(POSTGRES_EPOCH_MS)?.checked_mul(1000)?).ok()
}

pub fn interval(ms: i64) -> Interval {
    Interval::new(0, 0, ms.saturating_mul(1000)).expect("an interval of one field has one sign")
}
