//! Shards, the map that says where they live, and the servers that hold them.
//!
//! Long work is a series of steps, each in a transaction of its own under the cluster's lock.
//! A step reads what is left to do from the tables, so any connection can take the next one.
//! What a step asks of another server is a `node_*` function there, which is safe to repeat.

pub mod access;
pub mod batch;
pub mod epoch;
pub mod foreign;
pub mod link;
pub mod local;
pub mod locate;
pub mod member;
pub mod migrations;
pub mod minting;
pub mod moves;
pub mod names;
pub mod node;
pub mod patience;
pub mod rebalance;
pub mod routers;
pub mod servers;
pub mod shards;
pub mod spread;
pub mod steps;
