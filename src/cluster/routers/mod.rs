//! Routers: hash-partitioned tables with a foreign partition for each shard. Their hash
//! function makes the remainder the shard's number, so PostgreSQL's own pruning does the routing.

pub mod columns;
pub mod creation;
pub mod following;
pub mod latest;
pub mod partitions;
pub mod route_check;
