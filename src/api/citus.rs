use pgrx::prelude::*;
use shardid_pg::context;
use shardid_pg::error::{Error, WRONG_STATE};

use crate::catalog::citus;
use crate::citus::publishing;
use crate::cluster::admin::distribution;
use crate::cluster::step;
use crate::rights;

#[pg_extern(sql = false)]
fn publish_after_extension_change() {
    publishing::publish_after_extension_change();
}

#[pg_trigger(sql = false)]
fn publish_change<'a>(
    _trigger: &'a PgTrigger<'a>,
) -> Result<Option<PgHeapTuple<'a, AllocatedByPostgres>>, PgTriggerError> {
    publishing::publish();
    Ok(None)
}

#[pg_extern(sql = false)]
fn sync_workers() {
    rights::require_administrator("sync the workers");
    context::require_writable(c"sync_workers()");
    if !citus::is_coordinator() {
        Error::new(WRONG_STATE, "cannot sync the workers: this is not a Citus coordinator").raise();
    }
    publishing::publish_again();
}

#[pg_extern(sql = false)]
fn distribute_shards_step() -> bool {
    let can_commit = context::caller_can_commit();
    step::scope(|| distribution::step(can_commit))
}
