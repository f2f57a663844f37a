//! Checks of text and interval arguments.
//!
//! Text arrives as bytes, in the database's encoding.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use pgrx::PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE;
use pgrx::datum::Interval;

use crate::api::arguments::required;
use crate::error::{Error, OUT_OF_RANGE};
use crate::{pg, time};

const MAX_TEXT_BYTES: usize = 255;

pub fn invalid(message: String) -> Error {
    Error::new(ERRCODE_INVALID_PARAMETER_VALUE, message)
}

/// A short text, without its surrounding spaces.
#[inline]
pub fn text<'a>(bytes: Option<&'a [u8]>, name: &str) -> Cow<'a, str> {
    let bytes = required(bytes, name).trim_ascii();
    if bytes.len() > MAX_TEXT_BYTES {
        invalid(format!("{name} is {} bytes long", bytes.len()))
            .hint(format!("Use at most {MAX_TEXT_BYTES}."))
            .raise();
    }
    pg::text::decode(bytes)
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
