//! The arithmetic of shardid. Nothing here knows PostgreSQL or reads a clock.

pub mod id;
pub mod rebalance;
pub mod tick;
