//! Times as people type them, and as we print them.

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

/// The Unix milliseconds that a typed time covers: a whole day for a date, and otherwise one.
#[derive(Clone, Copy)]
pub struct Period {
    pub first_ms: i64,
    pub last_ms: i64,
}

pub fn period(typed: &str) -> Result<Period, String> {
    let typed = typed.trim().trim_matches(['\'', '"']);
    let moment = |at| Period { first_ms: unix_ms(at), last_ms: unix_ms(at) };
    if typed.eq_ignore_ascii_case("now") {
        return Ok(moment(Timestamp::now()));
    }
    // ISO 8601 has no space before a zone, and no name but Z for UTC.
    let words = typed.split_whitespace().filter(|word| !word.eq_ignore_ascii_case("UTC"));
    let iso =
        Vec::from_iter(words).join(" ").replace(" +", "+").replace(" -", "-").replace(" [", "[");
    let pieces = Pieces::parse(&iso).map_err(
        |_| "write a time as 2026-01-31, 2026-01-31 18:30, 2026-01-31T18:30:00.250+01:00, or now",
    )?;
    let read = || {
        let fixed = pieces.to_numeric_offset().map(Offset::to_time_zone);
        let zone = fixed.or(pieces.to_time_zone()?).unwrap_or(TimeZone::UTC);
        let at = |time| zone.to_ambiguous_timestamp(pieces.date().to_datetime(time));
        Ok(match pieces.time() {
            Some(time) => moment(at(time).unambiguous()?),
            None => Period {
                first_ms: unix_ms(at(Time::MIN).compatible()?),
                last_ms: unix_ms(at(Time::MAX).later()?),
            },
        })
    };
    read().map_err(|error: jiff::Error| error.to_string())
}

pub fn epoch_ms(typed: &str) -> Result<i64, String> {
    match typed.trim().parse::<i64>() {
        Ok(milliseconds @ (0 | 100_000_000_000..10_000_000_000_000)) => Ok(milliseconds),
        Ok(100_000_000..) => Err("a number is Unix milliseconds, such as 1704067200000".into()),
        _ => Ok(period(typed)?.first_ms),
    }
}

/// RFC 3339 in UTC. `None` past the year 9999.
pub fn format(unix_ms: i64) -> Option<String> {
    Timestamp::from_millisecond(unix_ms).ok().map(|at| format!("{at:.3}"))
}

fn unix_ms(at: Timestamp) -> i64 {
    at.as_nanosecond().div_euclid(1_000_000) as i64
}
