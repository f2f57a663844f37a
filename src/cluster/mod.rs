//! Shards, and the map that says where they live.

pub mod epoch;
pub mod local;
pub mod locate;
pub mod shards;
