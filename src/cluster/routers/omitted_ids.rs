//! Minting the IDs that an insert leaves out. A default is worked out before the row has a shard,
//! so it only marks the place, and a trigger on the row's partition mints.

use pgrx::Internal;
use pgrx::prelude::*;
use shardid_pg::error::{Error, NULL_ARGUMENT, WRONG_STATE};
use shardid_pg::spi::{self, quote_literal};
use shardid_pg::text;

use crate::catalog::Router;
use crate::cluster::shards::minting;
use crate::pg::{inserts, new_row, plans};

/// No ID is negative. A null could be the client's own.
pub const PLACEHOLDER: i64 = i64::MIN;
pub(super) const DEFAULT: &str = "shardid.omitted_id()";

/// Not before `ALTER EXTENSION UPDATE` from 0.1.0.
pub(super) fn can_be_minted() -> bool {
    spi::holds("SELECT to_regprocedure($1) IS NOT NULL", &[DEFAULT.into()])
}

/// No trigger would replace the placeholder of `SET id = DEFAULT`.
pub fn refuse_in_update(request: Internal) {
    if plans::is_planning_update(request) {
        Error::new(NULL_ARGUMENT, "an update through a router cannot set an ID to its default")
            .hint("Give a value, such as next_id_beside(id).")
            .raise();
    }
}

pub fn mint<'a>(trigger: &'a PgTrigger<'a>) -> PgHeapTuple<'a, AllocatedByPostgres> {
    let table = new_row::table_name(trigger);
    let row = Router::shard_of_partition(&table).and_then(|shard| {
        let next_id = || inserts::as_part_of_statement(|| minting::next_id(shard));
        new_row::replace(trigger, PLACEHOLDER, next_id)
    });
    row.unwrap_or_else(|| {
        Error::new(
            WRONG_STATE,
            format!("cannot mint for \"{table}\": this is no insert through a router"),
        )
        .raise()
    })
}

/// Makes the router mint these columns and no others. Says whether that changed its partitions.
/// With no column it has no trigger, which lets `postgres_fdw` send rows in batches.
pub(super) fn set_columns(router: &Router, columns: &[&str]) -> bool {
    let parent = router.parent();
    let present: Option<Vec<u8>> = spi::value(
        "SELECT tgargs FROM pg_trigger WHERE tgrelid = $1::regclass AND tgname = 'mint_omitted_ids'",
        &[parent.as_str().into()],
    );
    let wanted: String = columns.iter().map(|name| format!("{name}\0")).collect();
    if text::decode(&present.unwrap_or_default()) == wanted {
        return false;
    }
    let statement = if columns.is_empty() {
        format!("DROP TRIGGER mint_omitted_ids ON {parent}")
    } else {
        let arguments: Vec<String> = columns.iter().map(quote_literal).collect();
        format!(
            "CREATE OR REPLACE TRIGGER mint_omitted_ids BEFORE INSERT ON {parent}
                 FOR EACH ROW EXECUTE FUNCTION shardid.mint_omitted_ids({});
             ALTER TABLE {parent} ENABLE ALWAYS TRIGGER mint_omitted_ids",
            arguments.join(", ")
        )
    };
    spi::run(&statement, &[]);
    true
}
