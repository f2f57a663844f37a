//! Routers: hash-partitioned tables with a foreign partition for each shard. Their hash
//! function makes the remainder the shard's number, so PostgreSQL's own pruning does the routing.

pub mod columns;
pub mod creation;
pub mod following;
pub mod latest;
pub mod lock_table;
pub mod omitted_ids;
pub mod partitions;
pub mod removal;
pub mod reshaping;
pub mod route_check;
pub mod shapes;
pub mod statements;
