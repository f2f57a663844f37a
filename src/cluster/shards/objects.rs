//! A shard's schema, sequence and function. They are ordinary objects, not members of the
//! extension, so that `pg_dump` keeps their data.

use pgrx::pg_sys::Oid;
use shardid_core::id::{self, Shard};
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;
use shardid_pg::error::{Error, NOT_PERMITTED};
use shardid_pg::spi;

use crate::catalog::{self, Placement, map};
use crate::generator::status::LocalShard;
use crate::generator::{self, shards};
use crate::pg::relation::{self, Lock};
use crate::{rights, settings};

/// Makes this database the owner of a new shard, which mints above `tick`.
pub fn create(shard: Shard, tick: Option<i64>) {
    let built_in_tick = (shard == Shard::ZERO).then(stop_built_in_generator).flatten();
    create_missing_objects(shard);
    map::place(shard, &ServerName::LOCAL, ShardState::Active);
    if let Some(tick) = tick.max(built_in_tick) {
        shards::advance_past(shard, tick);
    }
}

pub fn has_schema(shard: Shard) -> bool {
    spi::holds("SELECT to_regnamespace($1) IS NOT NULL", &[shard.schema_name().into()])
}

/// Waits for all who mint from the built-in generator, holds back others until the
/// transaction ends, and returns its last tick.
pub fn stop_built_in_generator() -> Option<i64> {
    relation::lock(shards::built_in_sequence(), Lock::Exclusive);
    LocalShard::built_in().last_tick
}

/// Creates whatever a local shard has lost.
pub fn repair(shard: Shard) {
    let lost_its_sequence = shards::own_sequence(shard).is_none();
    create_missing_objects(shard);
    if lost_its_sequence {
        // Its last tick went with it, so start above any that a sound clock allows.
        let scale = shards::prepare(shard);
        let beyond = generator::read_clock(scale) + settings::explainable_lead_ms();
        shards::advance_past(shard, scale.reservation(beyond << scale.counter_bits));
    }
}

fn create_missing_objects(shard: Shard) {
    let schema = shard.schema_name();
    match spi::value::<Oid>(
        "SELECT nspowner FROM pg_namespace WHERE nspname = $1",
        &[schema.as_str().into()],
    ) {
        None => spi::run(&format!("CREATE SCHEMA {schema}"), &[]),
        Some(_) if Placement::of(shard).is_some_and(|row| row.is_served_here()) => {}
        Some(owner) if rights::is_administrator(owner) => {}
        Some(_) => Error::new(
            NOT_PERMITTED,
            format!("schema {schema} belongs to a role that does not administer shardid"),
        )
        .detail("Its owner could replace the shard's sequence.")
        .hint(format!(
            "If you trust what it holds, run: ALTER SCHEMA {schema} OWNER TO CURRENT_USER;"
        ))
        .raise(),
    }
    if shards::own_sequence(shard).is_none() {
        // With this bound the usual repair, setval(sequence, max(id)), fails instead of doing harm.
        spi::run(
            &format!("CREATE SEQUENCE {schema}.id_seq MINVALUE 0 MAXVALUE {}", id::MAX_TICK),
            &[],
        );
    }
    let function = format!("{schema}.next_id()");
    if spi::value::<bool>("SELECT to_regprocedure($1) IS NULL", &[function.as_str().into()])
        == Some(true)
    {
        // A RETURN body is bound now, so needs no search_path, and the planner inlines it.
        let home = catalog::extension_schema();
        spi::run(
            &format!(
                "CREATE FUNCTION {function} RETURNS bigint LANGUAGE sql VOLATILE PARALLEL UNSAFE
                 RETURN {home}.next_id({shard}::bigint);
                 COMMENT ON FUNCTION {function} IS 'A new ID for shard {shard}'"
            ),
            &[],
        );
    }
}
