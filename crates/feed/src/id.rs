//! The parts of an ID, whose format shardid fixes: `milliseconds << 23 | shard << 10 | sequence`.

use crate::pg::spi;

pub type UserId = i64;
pub type PostId = i64;
pub type Shard = i64;

pub fn shard(id: i64) -> Shard {
    (id >> 10) & 8191
}

/// Since the epoch.
pub fn milliseconds(id: i64) -> i64 {
    id >> 23
}

/// The lowest ID of a millisecond.
pub fn floor(milliseconds: i64) -> i64 {
    milliseconds.max(0).saturating_mul(1 << 23)
}

/// The clock's time, since the epoch.
pub fn now_ms() -> i64 {
    const NOW: &str = "
        SELECT greatest(0, extract(epoch FROM clock_timestamp() - shardid.epoch()) * 1000)::bigint";
    spi::query(NOW, &[]).remove(0).int()
}
