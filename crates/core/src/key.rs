//! Keys that are not numbers.

use sha2::{Digest, Sha256};

/// The first 8 bytes of the SHA-256, big-endian and signed. Rows are placed by it, so it never changes.
pub fn of(bytes: &[u8]) -> i64 {
    i64::from_be_bytes(*Sha256::digest(bytes).first_chunk().expect("a digest has 32 bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_begin_the_published_digests() {
        assert_eq!(of(b"abc").cast_unsigned(), 0xba78_16bf_8f01_cfea);
        assert_eq!(of(b"").cast_unsigned(), 0xe3b0_c442_98fc_1c14);
    }
}
