//! How a router finds a row's shard.

use crate::id::{SEQUENCE_BITS, Shard};

/// What a router's column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RouterKind {
    /// Minted IDs.
    Id,
    /// Keys, which `shard_for` places.
    Key,
}

impl RouterKind {
    /// Ignores letter case and surrounding spaces.
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Id, Self::Key].into_iter().find(|it| it.name().eq_ignore_ascii_case(text.trim()))
    }

    /// Databases store it, so it never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Id => "id",
            Self::Key => "key",
        }
    }

    /// SQL for the shard of the integer `column`, among `count` shards. It adds built-in operators
    /// and literals only, so that a restore can check it at any point.
    pub fn shard_expression(self, column: &str, count: i64) -> String {
        match self {
            Self::Id => format!("({column} >> {SEQUENCE_BITS}) & {}", Shard::LIMIT - 1),
            Self::Key => {
                let shift = unsigned_shift(count);
                format!(
                    "({column} % {count} + CASE WHEN {column} < 0 THEN {shift} ELSE 0 END) % {count}"
                )
            }
        }
    }
}

/// Read as unsigned, a negative key is 2^64 higher. This adds as much to its remainder, and keeps that positive.
fn unsigned_shift(count: i64) -> i64 {
    ((1_i128 << 64) % i128::from(count)) as i64 + count
}

/// What a hash function must return for PostgreSQL to take the remainder of `value` itself.
pub fn partition_hash(value: i64) -> i64 {
    /// What `hash_combine64` adds to the hash of the first column.
    const ADDED: i64 = 0x49a0_f4dd_15e5_a8e3;
    value.wrapping_sub(ADDED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signed_remainders_place_a_negative_key_as_shard_for_does() {
        for count in [1, 6, 7, 2000, 8192] {
            for key in [-1, -2, -2000, -31341, i64::MIN] {
                let in_sql = (key % count + unsigned_shift(count)) % count;
                assert_eq!(Shard::new(in_sql), Shard::for_key(key, count), "{key} of {count}");
            }
        }
    }

    #[test]
    fn kinds_parse_as_people_type_them() {
        assert_eq!(RouterKind::parse(" Key "), Some(RouterKind::Key));
        assert_eq!(RouterKind::parse("ids"), None);
    }
}
