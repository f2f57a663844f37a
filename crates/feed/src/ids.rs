//! What the feed's numbers stand for.

use crate::local;

pub type UserId = i64;
pub type PostId = i64;

/// The clock's time, since the epoch.
pub fn now_ms() -> i64 {
    const NOW: &str = "
        SELECT greatest(0, extract(epoch FROM clock_timestamp() - shardid.epoch()) * 1000)::bigint";
    local::row(NOW, &[])
}
