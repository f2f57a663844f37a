//! The administrative calls that combine the layers below.

pub mod access;
mod arrival;
pub mod distribution;
pub mod rebalance;
pub mod routers;
pub mod servers;
pub mod shards;
pub mod take_over;
