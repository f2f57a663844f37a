//! The exported functions, a file for each topic. Their SQL declarations are in `sql/`,
//! where function `name` is the symbol `name_wrapper`.

mod administration;
pub mod arguments;
mod around;
mod cluster;
mod decoding;
mod minting;
mod shards;
