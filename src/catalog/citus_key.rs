//! A Citus worker's copy of the key for public codes.

use std::ffi::CString;

use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::settings::{self, SAFE_SEARCH_PATH};
use shardid_pg::{context, spi, text};

use super::citus::{Published, SYNC_HINT};
use crate::pg::{relation, scan};

/// Reads the reference table, whatever the caller's rights.
pub fn read(published: &Published) -> Option<String> {
    const FIND: &str = "
        SELECT relowner, (SELECT shardid FROM pg_dist_shard JOIN pg_dist_placement USING (shardid)
                          WHERE logicalrelid = pg_class.oid AND groupid = (TABLE pg_dist_local_group)) AS replica
        FROM pg_class WHERE relnamespace = 'shardid'::regnamespace AND relname = $1::name";
    let Some(table) = &published.settings.key_table else {
        Error::new(WRONG_STATE, "this Citus worker has no key for public codes")
            .detail("The coordinator has none, or had no node when it got it.")
            .hint(SYNC_HINT)
            .raise()
    };
    settings::with(&[SAFE_SEARCH_PATH], || {
        let read = |row: &spi::Row| (row.get("relowner"), row.nullable::<i64>("replica"));
        let (owner, replica) = spi::select(FIND, &[table.into()], read).pop()?;
        let replica: Option<CString> =
            replica.map(|number| text::encode_c(&format!("{table}_{number}")));
        match replica.and_then(|name| relation::find(c"shardid", &name)) {
            // A statement on a shard may not start a distributed query.
            Some(replica) => scan::all(replica, |row| row.text("key")).pop(),
            // Citus gives a new worker its replica with its first shard.
            None => context::as_role(owner, || {
                spi::text(&format!("SELECT key FROM shardid.{}", spi::quote_identifier(table)), &[])
            }),
        }
    })
}
