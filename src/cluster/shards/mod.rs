//! A shard by itself: its objects, where it lives, and minting for it from anywhere.

pub mod anywhere;
pub mod locate;
pub mod membership;
pub mod minting;
pub mod objects;
pub mod stats;
