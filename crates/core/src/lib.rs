//! The arithmetic of shardid. Nothing here knows PostgreSQL or reads a clock.

pub mod code;
pub mod id;
pub mod layout;
pub mod lease;
pub mod rebalance;
pub mod scatter;
pub mod tick;
