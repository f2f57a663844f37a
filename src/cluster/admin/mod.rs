//! The administrative calls that combine the layers below.

pub mod access;
pub mod distribution;
pub mod rebalance;
pub mod routers;
pub mod servers;
pub mod shards;
