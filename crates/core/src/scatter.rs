//! Spreading rising IDs over 16 key ranges.
//!
//! An ID has no bits to spare, so its lowest four move to the top, below the sign. Alone they
//! would be zero at low traffic; adding a hash of the other 59 spreads them and loses nothing.

const RANGE_BITS: u32 = 4;
const RANGE_MASK: i64 = (1 << RANGE_BITS) - 1;
const REST_BITS: u32 = 63 - RANGE_BITS;
const REST_MASK: i64 = (1 << REST_BITS) - 1;
const SIGN: i64 = i64::MIN;

pub fn scatter(id: i64) -> i64 {
    let rest = (id >> RANGE_BITS) & REST_MASK;
    let range = id.wrapping_add(hash(rest)) & RANGE_MASK;
    id & SIGN | range << REST_BITS | rest
}

pub fn gather(key: i64) -> i64 {
    let rest = key & REST_MASK;
    let lowest = ((key >> REST_BITS) - hash(rest)) & RANGE_MASK;
    key & SIGN | rest << RANGE_BITS | lowest
}

/// The top bits of SplitMix64's finaliser. Stored keys depend on it, so it never changes.
fn hash(rest: i64) -> i64 {
    let mut bits = rest as u64;
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (bits >> (64 - RANGE_BITS)) as i64
}
