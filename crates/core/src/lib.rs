//! The arithmetic and the states of shardid. Nothing here calls PostgreSQL or reads a clock.

pub mod citus;
pub mod code;
pub mod id;
pub mod key;
pub mod layout;
pub mod lease;
pub mod names;
pub mod rebalance;
pub mod routing;
pub mod scatter;
pub mod server;
pub mod site;
pub mod spent;
pub mod state;
pub mod term;
pub mod tick;
