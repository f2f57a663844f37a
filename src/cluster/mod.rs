//! Shards, and the servers that hold them. Each module imports only those listed before it.
//!
//! | Module | Job |
//! |---|---|
//! | `turn`, `batch`, `lock_retry` | What long work is made of |
//! | `rpc` | Reaching a server, and what the coordinator may ask of it |
//! | `step` | What every step of administration requires |
//! | `shards` | One shard's schema and generator, and a data server's copy of the map |
//! | `rewind` | Returning a shard to the clock, and carrying its spent IDs along |
//! | `routers` | Tables that span all shards |
//! | `migrations` | Running a script in every shard |
//! | `moves` | Taking one shard to another server |
//! | `admin` | The calls that combine them: adding servers, creating shards, rebalancing |
//!
//! Long work is a series of steps, each in a transaction of its own under the cluster's lock.
//! A step reads what is left to do from the tables, so any connection can take the next one.

pub mod admin;
mod batch;
mod lock_retry;
pub mod migrations;
pub mod moves;
pub mod rewind;
pub mod routers;
pub mod rpc;
pub mod shards;
pub mod step;
pub mod turn;
