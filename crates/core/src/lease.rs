//! When a leased node number may pass to its next holder. Times are Unix milliseconds.

use crate::tick::Timescale;

/// The first unit of time that begins at or after a moment. A holder stamps the units from that of
/// its `not_before` up to that of its expiry, so two holders share none, however long a unit is.
pub fn first_unit_from(unix_ms: i64, scale: Timescale) -> i64 {
    let elapsed = unix_ms.saturating_sub(scale.epoch_ms).max(0);
    elapsed.cast_unsigned().div_ceil(scale.unit_ms.cast_unsigned()).cast_signed()
}

/// One holder's time with a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// When it was granted or last renewed. The holder was at work then, wherever the clock goes next.
    pub renewed_ms: i64,
    /// When it expires, or was released.
    pub ends_ms: i64,
    /// When the number may be leased again.
    pub rests_until_ms: i64,
}

impl Term {
    pub fn begin(now_ms: i64, ttl_ms: i64, quarantine_ms: i64) -> Self {
        let ends_ms = now_ms + ttl_ms;
        Self { renewed_ms: now_ms, ends_ms, rests_until_ms: ends_ms + quarantine_ms }
    }

    /// `None` once it has ended. It never gets shorter: a holder that misses the reply still
    /// trusts the old expiry.
    pub fn renew(self, now_ms: i64, ttl_ms: i64, quarantine_ms: i64) -> Option<Self> {
        let ttl_ms = ttl_ms.max(self.ends_ms - now_ms);
        let renewed_ms = self.renewed_ms.max(now_ms);
        (now_ms < self.ends_ms)
            .then(|| Self { renewed_ms, ..Self::begin(now_ms, ttl_ms, quarantine_ms) })
    }

    /// The rest runs from the end of the term or from the holder's last use, whichever is later.
    pub fn release(self, now_ms: i64, last_used_ms: Option<i64>, quarantine_ms: i64) -> Self {
        let ends_ms = self.ends_ms.min(now_ms).max(self.renewed_ms);
        let busy_until_ms = last_used_ms.map_or(ends_ms, |used_ms| used_ms.max(ends_ms));
        Self { ends_ms, rests_until_ms: busy_until_ms + quarantine_ms, ..self }
    }

    /// The first millisecond that the next holder may stamp. This holder cannot have stamped
    /// it unless its clock was ahead by more than the quarantine.
    pub fn successor_not_before_ms(self) -> i64 {
        self.rests_until_ms + 1
    }
}
