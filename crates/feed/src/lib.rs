//! A news feed on shardid's shards, which it reaches through shardid's public SQL alone.
//!
//! `api` holds the exported functions. They call a module for each topic; those run their
//! statements through `shards`, and reach the server's internals only through `pg`.
//! `delivery` says why no post is lost.

use pgrx::prelude::*;

mod api;
mod backlog;
mod cursor;
mod delivery;
mod engagement;
mod follows;
mod ids;
mod inbox;
mod links;
mod local;
#[allow(unsafe_code)]
mod pg;
mod posts;
mod queue;
mod ranking;
mod settings;
mod setup;
mod shards;
mod shortcuts;
mod statement;
mod subscriptions;
mod timeline;
mod worker;

pgrx::pg_module_magic!(name, version);

extension_sql_file!("../sql/setup.sql", name = "setup", bootstrap);
extension_sql_file!("../sql/writing.sql", name = "writing", requires = ["setup"]);
extension_sql_file!("../sql/reading.sql", name = "reading", requires = ["writing"]);
extension_sql_file!("../sql/delivery.sql", name = "delivery", requires = ["reading"]);

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    settings::define();
    if pg::process::is_preloading() {
        worker::register_launcher();
    }
}
