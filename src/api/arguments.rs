//! Checks that many functions make of their arguments.

use std::ops::RangeInclusive;

use shardid_core::id::Shard;

use crate::error::{Error, NULL_ARGUMENT, OUT_OF_RANGE};

#[inline]
pub fn required<T>(value: Option<T>, name: &str) -> T {
    value.unwrap_or_else(|| null(name))
}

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
fn null(name: &str) -> ! {
    Error::new(NULL_ARGUMENT, format!("{name} must not be null")).raise()
}

#[cold]
fn out_of_range(value: i64, range: RangeInclusive<i64>, name: &str) -> ! {
    Error::new(OUT_OF_RANGE, format!("{name} {value} is out of range"))
        .hint(format!("Use a {name} from {} to {}.", range.start(), range.end()))
        .raise()
}
