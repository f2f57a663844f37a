//! Keys from elsewhere, which are placed by their remainder.

use shardid_core::id::Shard;
use shardid_core::key;

/// What `shardid.shard_for` takes. A minted [`Id`](crate::Id) is no key: it names its shard itself.
///
/// ```
/// use shardid_client::Key;
///
/// assert_eq!(Key(31_341).shard(2000), Some(1341));
/// assert_eq!(Key::of_text("abc"), Key(-5_010_229_573_455_851_542));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub i64);

impl Key {
    /// `shardid.key_of(text)`. Letter case and spaces count.
    pub fn of_text(text: &str) -> Self {
        Self(key::of(text.as_bytes()))
    }

    /// `shardid.key_of(uuid)`, which is not the key of the UUID's text.
    pub fn of_uuid(bytes: &[u8; 16]) -> Self {
        Self(key::of(bytes))
    }

    /// Its shard among `shard_count`, which is 1 to 8,192.
    pub fn shard(self, shard_count: i32) -> Option<i32> {
        Shard::for_key(self.0, shard_count.into()).map(Shard::number)
    }
}
