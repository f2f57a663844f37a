//! shardid in the application.
//!
//! - An [`Id`] decodes with no database.
//! - A [`Cluster`] runs each query on the server that has its shard.
//! - A [`Minter`] mints in this process, on a node number that it leases.
//!
//! The last two connect as their [`Settings`] say. The driver is [`tokio_postgres`].

#![warn(missing_docs)]

mod cluster;
mod error;
mod id;
mod key;
mod minter;
mod settings;

pub use shardid_core::layout::{Layout, Order, Parts, Widths};
pub use tokio_postgres;

pub use cluster::{Cluster, ClusterOptions, Page, Parameters, Shard, Transaction};
pub use error::{Error, Result};
pub use id::{Id, ParseIdError};
pub use key::Key;
pub use minter::{Minter, MinterOptions};
pub use settings::Settings;
