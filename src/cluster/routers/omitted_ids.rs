//! Minting the IDs that an insert leaves out. A default is worked out before the row has a shard,
//! so it only marks the place, and a trigger on the row's partition mints.

use pgrx::Internal;
use pgrx::prelude::*;
use shardid_core::id::Shard;
use shardid_pg::error::{Error, NULL_ARGUMENT, WRONG_STATE};
use shardid_pg::spi::{self, quote_literal};
use shardid_pg::text;

use crate::catalog::Router;
use crate::cluster::shards::minting;
use crate::pg::batches::Replacing;
use crate::pg::{inserts, new_row, plans};

/// No ID is negative. A null could be the client's own.
pub const PLACEHOLDER: i64 = i64::MIN;
pub(super) const DEFAULT: &str = "shardid.omitted_id()";

/// In a bulk insert, the trigger's work is done for each batch, in one call to the shard's server.
pub const TRIGGER: Replacing = Replacing {
    function: c"mint_omitted_ids",
    old: PLACEHOLDER,
    new: |table, count| minting::next_ids(shard_of(table), count),
};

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
    let shard = shard_of(&table);
    let next_id = || inserts::as_part_of_statement(|| minting::next_id(shard));
    new_row::replace(trigger, PLACEHOLDER, next_id).unwrap_or_else(|| refuse_stray(&table))
}

fn shard_of(partition: &str) -> Shard {
    Router::shard_of_partition(partition).unwrap_or_else(|| refuse_stray(partition))
}

fn refuse_stray(table: &str) -> ! {
    Error::new(
        WRONG_STATE,
        format!("cannot mint for \"{table}\": this is no insert through a router"),
    )
    .raise()
}

/// Makes the router mint these columns and no others. Says whether that changed its partitions.
/// With no column it has no trigger, which lets `COPY` and `VALUES` send rows in batches too.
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
