//! Creating shards. Their schemas are ordinary objects, not members of the extension,
//! so that `pg_dump` keeps their data.

use std::collections::HashSet;

use pgrx::pg_sys::Oid;
use shardid_core::id::{self, Shard};

use super::local::LocalShard;
use crate::catalog::{self, Config, Placement};
use crate::error::{Error, NOT_PERMITTED, OUT_OF_RANGE, WRONG_STATE};
use crate::generator::{self, shards};
use crate::pg::relation::{self, Lock};
use crate::{rights, settings, spi};

/// Shards created in one transaction: well within the default `max_locks_per_transaction`.
const BATCH: usize = 250;

/// Takes turns with other changes to the map, until the transaction ends.
pub fn lock_map() {
    relation::lock(catalog::table(catalog::SHARD_MAP), Lock::ShareRowExclusive);
}

/// Creates one shard here, or whatever it has lost of its schema, sequence and function.
pub fn create_one(shard: Shard) {
    rights::require_administrator(&format!("create shard {shard}"));
    lock_map();
    if let Some(count) =
        Config::read().shard_count.filter(|count| i64::from(shard.number()) >= *count)
    {
        Error::new(OUT_OF_RANGE, format!("shard {shard} is out of range"))
            .detail(format!(
                "The shard count is fixed at {count}, so the shards are 0 to {}.",
                count - 1
            ))
            .raise();
    }
    match Placement::of(shard) {
        None => create(shard),
        Some(placement) if placement.is_local() => mend(shard),
        Some(placement) => Error::new(
            WRONG_STATE,
            format!("shard {shard} lives on server \"{}\"", placement.server),
        )
        .raise(),
    }
}

/// Fixes the shard count and creates one batch of the missing shards. Says whether more remain.
pub fn create_batch(count: i64) -> bool {
    rights::require_administrator("create shards");
    lock_map();
    let existing: HashSet<Shard> = Placement::all().iter().map(|row| row.shard).collect();
    fix_count(count, existing.iter().max().copied());

    let missing: Vec<Shard> =
        Shard::first(count).filter(|shard| !existing.contains(shard)).collect();
    let (batch, rest) = missing.split_at(missing.len().min(BATCH));
    batch.iter().copied().for_each(create);
    pgrx::notice!("{} of {count} shards are ready", count - rest.len() as i64);
    !rest.is_empty()
}

fn fix_count(count: i64, highest: Option<Shard>) {
    let refuse = |reason: String| {
        Error::new(WRONG_STATE, format!("cannot set the shard count to {count}: {reason}"))
    };
    match (Config::read().shard_count, highest) {
        (Some(fixed), _) if fixed == count => {}
        (Some(fixed), _) => refuse(format!("it is fixed at {fixed}"))
            .detail("Another count would place existing keys on other shards.")
            .hint(format!("To resume, run: CALL shardid.create_shards({fixed});"))
            .raise(),
        (None, Some(highest)) if i64::from(highest.number()) >= count => {
            refuse(format!("shard {highest} exists"))
                .hint(format!("Choose a count above {highest}."))
                .raise()
        }
        (None, _) => spi::run(
            "INSERT INTO shardid.config (shard_count) VALUES ($1) ON CONFLICT (singleton) DO UPDATE SET shard_count = $1",
            &[count.into()],
        ),
    }
}

fn create(shard: Shard) {
    let inherited_tick = (shard == Shard::ZERO).then(stop_built_in_generator).flatten();
    create_missing_objects(shard);
    spi::run("INSERT INTO shardid.shard_map (shard) VALUES ($1)", &[shard.number().into()]);
    if let Some(tick) = inherited_tick {
        shards::raise(shard, tick);
    }
}

/// Waits for all who mint from the built-in generator, holds back others until the
/// transaction ends, and returns its last tick.
pub fn stop_built_in_generator() -> Option<i64> {
    relation::lock(shards::built_in_sequence(), Lock::Exclusive);
    LocalShard::built_in().last_tick
}

fn mend(shard: Shard) {
    let lost_its_sequence = shards::own_sequence(shard).is_none();
    create_missing_objects(shard);
    if lost_its_sequence {
        // Its last tick went with it, so start above any that a sound clock allows.
        let scale = shards::prepare(shard);
        let beyond = generator::read_clock(scale) + settings::explainable_lead_ms();
        shards::raise(shard, scale.reservation(beyond << scale.counter_bits));
    }
}

fn create_missing_objects(shard: Shard) {
    let schema = shard.schema_name();
    match spi::value::<Oid>(
        "SELECT nspowner FROM pg_namespace WHERE nspname = $1",
        &[schema.as_str().into()],
    ) {
        None => spi::run(&format!("CREATE SCHEMA {schema}"), &[]),
        Some(owner) if Placement::of(shard).is_some() || rights::is_administrator(owner) => {}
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
        let home = extension_schema();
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

/// The quoted name of the schema that holds `next_id`.
pub fn extension_schema() -> String {
    spi::value(
        "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'shardid'",
        &[],
    )
    .expect("the extension is installed")
}
