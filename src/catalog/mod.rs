//! The extension's own tables, as types.
//!
//! Like PostgreSQL's catalogs they are read as last committed, whatever the isolation
//! level: a transaction with an old snapshot must not mint for a shard that has left.

pub mod bindings;
pub mod citus;
pub mod citus_key;
mod config;
pub mod map;
mod migrations;
pub mod moves;
pub mod nodes;
pub mod routers;
pub mod servers;
pub mod sites;
pub mod spent;
mod tables;

pub use config::{CONFIG, Config};
pub use map::{Placement, SHARD_MAP};
pub use migrations::{Migration, Script, ServerMigration};
pub use moves::Move;
pub use routers::Router;
pub use servers::{Membership, Server};
pub use tables::{extension_schema, table};
