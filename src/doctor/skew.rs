//! Another server's clock against ours.

use crate::settings;

pub const NOW: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";
pub const REMEDY: &str = "chronyc tracking -- on both machines, or whatever sets their clocks";

/// Only as much of the difference counts as the round trip cannot explain.
pub fn problem(there_ms: i64, asked_ms: i64, answered_ms: i64) -> Option<String> {
    let ahead_ms = there_ms - there_ms.clamp(asked_ms, answered_ms.max(asked_ms));
    (ahead_ms.abs() > settings::max_skew_ms() / 2).then(|| {
        let side = if ahead_ms > 0 { "ahead of" } else { "behind" };
        format!("its clock is {} ms {side} the coordinator's", ahead_ms.abs())
    })
}
