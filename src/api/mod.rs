//! The exported functions, a file for each feature. Their SQL declarations are in `sql/`,
//! where function `name` is the symbol `name_wrapper`.

mod administration;
mod adopt;
mod arguments;
mod citus;
mod clocks;
mod codes;
mod copies;
mod decoding;
mod layouts;
mod leases;
mod migrations;
mod minting;
mod moves;
mod routers;
mod rpc;
mod servers;
mod shards;
