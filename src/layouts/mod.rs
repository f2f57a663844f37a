//! Other bit layouts: finding one by name, defining one, and minting in one.

pub mod minting;
mod names;
mod reserved;

pub use names::{built_in, define, defined, named, reserving_name};
