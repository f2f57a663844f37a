//! Checks that many functions make of their arguments.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use pgrx::datum::Interval;
use shardid_core::id::Shard;
use shardid_pg::error::{Error, INVALID_ARGUMENT, OUT_OF_RANGE, required};
use shardid_pg::list::List;

use crate::time;

#[inline]
pub fn within(value: i64, range: RangeInclusive<i64>, name: &str) -> i64 {
    if range.contains(&value) { value } else { out_of_range(value, range, name) }
}

#[inline]
pub fn shard(number: Option<i64>) -> Shard {
    let number = required(number, "shard");
    Shard::new(number).unwrap_or_else(|| out_of_range(number, 0..=Shard::LIMIT - 1, "shard"))
}

#[cold]
fn out_of_range(value: i64, range: RangeInclusive<i64>, name: &str) -> ! {
    Error::new(OUT_OF_RANGE, format!("{name} {value} is out of range"))
        .hint(format!("Use a {name} from {} to {}.", range.start(), range.end()))
        .raise()
}

/// An array that has no null, and is none.
pub fn all_required<T>(values: Option<List<T>>, name: &str) -> Vec<T> {
    required(values, name).into_iter().map(|value| required(value, name)).collect()
}

const MAX_TEXT_BYTES: usize = 255;

pub fn invalid(message: String) -> Error {
    Error::new(INVALID_ARGUMENT, message)
}

/// A short text, which arrives as bytes so that its length is checked first, without its surrounding spaces.
#[inline]
pub fn text<'a>(bytes: Option<&'a [u8]>, name: &str) -> Cow<'a, str> {
    let bytes = required(bytes, name).trim_ascii();
    if bytes.len() > MAX_TEXT_BYTES {
        invalid(format!("{name} is {} bytes long", bytes.len()))
            .hint(format!("Use at most {MAX_TEXT_BYTES}."))
            .raise();
    }
    shardid_pg::text::decode(bytes)
}

pub fn filled_text<'a>(bytes: Option<&'a [u8]>, name: &str) -> Cow<'a, str> {
    let text = text(bytes, name);
    if text.is_empty() {
        invalid(format!("{name} must not be empty")).raise();
    }
    text
}

/// Rounds up to whole milliseconds. A day is 24 hours, and a month 30 days.
pub fn duration_ms(interval: Option<Interval>, range: RangeInclusive<i64>, name: &str) -> i64 {
    let interval = required(interval, name);
    let ms = u128::try_from(interval.as_micros()).ok().map(|micros| micros.div_ceil(1000));
    ms.and_then(|ms| ms.try_into().ok()).filter(|ms| range.contains(ms)).unwrap_or_else(|| {
        let (least, most) = (time::interval(*range.start()), time::interval(*range.end()));
        Error::new(OUT_OF_RANGE, format!("{name} {interval} is out of range"))
            .hint(format!("Use a {name} from {least} to {most}."))
            .raise()
    })
}
