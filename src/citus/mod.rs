//! A Citus coordinator's duties: publishing its settings, asking its workers, and distributing shards.
//!
//! The workers' side is in `catalog::citus` and `generator::worker`.

mod key;
pub mod publishing;
pub mod schemas;
pub mod workers;
