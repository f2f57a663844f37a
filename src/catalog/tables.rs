//! Finding the extension's own objects.

use std::cell::Cell;
use std::ffi::CStr;

use pgrx::pg_sys::Oid;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::extension::Extension;
use shardid_pg::{BackendLocal, spi};

use crate::pg::invalidation::{self, Generation};
use crate::pg::relation;

/// A relation of schema `shardid`. A change to it will start a new generation of caches.
pub fn table(name: &CStr) -> Oid {
    let table =
        own_schema().and_then(|schema| relation::find_in(schema, name)).unwrap_or_else(|| {
            Error::new(
                WRONG_STATE,
                format!("relation shardid.{} is missing", name.to_string_lossy()),
            )
            .hint("The extension's schema and tables must keep their names.")
            .raise()
        });
    invalidation::watch(table);
    table
}

/// Schema `shardid`, unless it is a look-alike: a statement can drop the extension, make one, and
/// go on calling this library.
fn own_schema() -> Option<Oid> {
    static CACHED: BackendLocal<Cell<(Generation, Oid)>> =
        BackendLocal::new(Cell::new((Generation::NEVER, Oid::INVALID)));
    let generation = invalidation::generation();
    if CACHED.get().0 != generation {
        let schema =
            relation::find_schema(c"shardid").filter(|it| Extension::find().has_schema(*it))?;
        CACHED.set((generation, schema));
    }
    Some(CACHED.get().1)
}

/// The quoted name of the schema that holds `next_id`.
pub fn extension_schema() -> String {
    spi::text(
        "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'shardid'",
        &[],
    )
    .expect("the extension is installed")
}
