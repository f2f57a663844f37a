//! Reaching a server of the cluster, and what the coordinator may ask of it.

pub mod calls;
pub mod compatibility;
mod connection;
pub mod copies;
pub mod foreign;

pub use connection::{Connection, Query, in_parallel};

pub const EXTENSION_VERSION: &str = "SELECT extversion FROM pg_extension WHERE extname = 'shardid'";
