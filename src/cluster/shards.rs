//! Creating shards. Their schemas are ordinary objects, not members of the extension,
//! so that `pg_dump` keeps their data.

use pgrx::pg_sys::Oid;
use shardid_core::id::{self, Shard};

use super::local::LocalShard;
use super::migrations::{self, Migration};
use super::routers::Router;
use super::steps;
use crate::catalog::{self, ACTIVE, Config, LOCAL, Placement};
use crate::error::{Error, NOT_PERMITTED, OUT_OF_RANGE, WRONG_STATE};
use crate::generator::{self, shards};
use crate::pg::context;
use crate::pg::relation::{self, Lock};
use crate::{rights, settings, spi};

/// Takes turns with other changes to the map, until the transaction ends.
pub fn lock_map() {
    relation::lock(catalog::table(catalog::SHARD_MAP), Lock::ShareRowExclusive);
}

/// Writes a shard's row of this database's map.
pub fn place(shard: Shard, server: &str, state: &str) {
    spi::run(
        "INSERT INTO shardid.shard_map (shard, server, state) VALUES ($1, $2, $3)
         ON CONFLICT (shard) DO UPDATE SET server = $2, state = $3",
        &[shard.number().into(), server.into(), state.into()],
    );
}

/// Creates one shard here, or whatever it has lost of its schema, sequence and function.
pub fn create_one(shard: Shard) {
    rights::require_administrator(&format!("create shard {shard}"));
    context::require_writable(c"create_shard()");
    steps::lock_cluster();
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
        None => {
            steps::require_coordinator(&format!("create shard {shard}"));
            create(shard, None, &Migration::finished());
        }
        Some(placement) if placement.is_local() => mend(shard),
        Some(placement) => Error::new(
            WRONG_STATE,
            format!("shard {shard} lives on server \"{}\"", placement.server),
        )
        .raise(),
    }
}

/// Makes this database the owner of a new shard, which mints above `tick`, and runs the scripts in it.
pub fn create(shard: Shard, tick: Option<i64>, history: &[Migration]) {
    let built_in_tick = (shard == Shard::ZERO).then(stop_built_in_generator).flatten();
    create_missing_objects(shard);
    place(shard, LOCAL, ACTIVE);
    if let Some(tick) = tick.max(built_in_tick) {
        shards::raise(shard, tick);
    }
    migrations::shard::replay(shard, history);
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

fn mend(shard: Shard) {
    let lost_its_sequence = shards::own_sequence(shard).is_none();
    let lost_its_schema = !has_schema(shard);
    create_missing_objects(shard);
    if lost_its_sequence {
        // Its last tick went with it, so start above any that a sound clock allows.
        let scale = shards::prepare(shard);
        let beyond = generator::read_clock(scale) + settings::explainable_lead_ms();
        shards::raise(shard, scale.reservation(beyond << scale.counter_bits));
    }
    if lost_its_schema {
        migrations::shard::replay(shard, &Migration::finished());
        Router::in_service().iter().for_each(|router| spi::run(&router.add_guard(shard), &[]));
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
    spi::text(
        "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'shardid'",
        &[],
    )
    .expect("the extension is installed")
}
