//! Real, temporary PostgreSQL servers on loopback, for tests and benchmarks.
//!
//! Most tests take a `TestDatabase`. One that needs a whole server takes a `Server` or a `Cluster`.
//!
//! `scripts/test` builds the extension and sets `SHARDID_BINDIR` to a PostgreSQL that has it.
//! Everything here panics on failure, with the server's own words.

mod citus;
mod cluster;
mod connection;
mod database;
mod edition;
pub mod manual;
mod notices;
mod process;
mod server;
mod shared;

pub use citus::Citus;
pub use cluster::Cluster;
pub use connection::{Connection, Failure};
pub use database::Database;
pub use edition::{DATABASE_OWNER, Edition};
pub use notices::Notices;
pub use process::{Frozen, free_port, output_of, server_user_command, wait_until};
pub use server::{Builder, Server};
pub use shared::TestDatabase;
