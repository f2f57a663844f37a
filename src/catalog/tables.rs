//! Finding the extension's own objects.

use std::ffi::CStr;

use pgrx::pg_sys::Oid;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi;

use crate::pg::{invalidation, relation};

/// A relation of schema `shardid`. A change to it will start a new generation of caches.
pub fn table(name: &CStr) -> Oid {
    let table = relation::find(c"shardid", name).unwrap_or_else(|| {
        Error::new(WRONG_STATE, format!("relation shardid.{} is missing", name.to_string_lossy()))
            .hint("The extension's schema and tables must keep their names.")
            .raise()
    });
    invalidation::watch(table);
    table
}

/// The quoted name of the schema that holds `next_id`.
pub fn extension_schema() -> String {
    spi::text(
        "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'shardid'",
        &[],
    )
    .expect("the extension is installed")
}
