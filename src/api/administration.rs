use pgrx::datum::TimestampWithTimeZone as Timestamp;
use pgrx::prelude::*;
use shardid_pg::error::required;
use shardid_pg::text::Text;

use crate::catalog::Config;
use crate::pg::invalidation;
use crate::{doctor, generator, rights, time};

#[pg_extern(sql = false)]
fn epoch() -> Timestamp {
    time::timestamp(Config::cached().epoch_ms)
}

#[pg_extern(sql = false)]
fn set_epoch(epoch: Option<Timestamp>) {
    generator::epoch::set(time::epoch_ms(required(epoch, "epoch")));
}

#[pg_extern(sql = false)]
fn grant_admin(role: Option<pg_sys::Oid>) {
    rights::set_administrator(required(role, "role"), true);
}

#[pg_extern(sql = false)]
fn revoke_admin(role: Option<pg_sys::Oid>) {
    rights::set_administrator(required(role, "role"), false);
}

#[pg_extern(sql = false)]
fn extend_rights() {
    rights::extend_to_new_relations();
}

#[pg_extern(sql = false)]
fn doctor() -> TableIterator<
    'static,
    (
        name!(severity, &'static str),
        name!(subject, Text),
        name!(problem, Text),
        name!(remedy, Text),
    ),
> {
    TableIterator::new(
        rights::at_most_owners(doctor::examine)
            .into_iter()
            .map(|it| (it.severity.name(), Text(it.subject), Text(it.problem), Text(it.remedy))),
    )
}

#[pg_trigger(sql = false)]
fn announce_change<'a>(
    trigger: &'a PgTrigger<'a>,
) -> Result<Option<PgHeapTuple<'a, AllocatedByPostgres>>, PgTriggerError> {
    invalidation::announce(trigger.relid()?);
    Ok(None)
}
