//! Time-ordered 64-bit IDs and logical shards for PostgreSQL.
//!
//! Calls go one way. `api` holds the exported functions, which call a module for each feature.
//! Those build on `generator` and `catalog`, and reach the server's internals only through `pg`.

use pgrx::prelude::*;

mod adopt;
mod api;
mod catalog;
mod citus;
mod cluster;
mod codes;
mod doctor;
mod future_ids;
mod generator;
mod layouts;
mod leases;
#[allow(unsafe_code)]
mod pg;
mod rights;
mod schema;
mod settings;
mod setup_script;
mod time;

#[cfg(any(test, feature = "pg_test"))]
mod tests;

pgrx::pg_module_magic!(name, version);

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    settings::define();
    pg::register_callbacks();
    generator::last_id::follow_statements();
    cluster::routers::statements::watch();
}

/// What pgrx's test runner asks of the crate.
#[cfg(test)]
pub mod pg_test {
    pub fn setup(_options: Vec<&str>) {}

    pub fn postgresql_conf_options() -> Vec<&'static str> {
        Vec::new()
    }
}
