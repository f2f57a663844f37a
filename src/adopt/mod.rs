//! Switching an existing key column to `next_id`, in one transaction.

pub mod advice;
mod constraints;
pub mod key;
pub mod locks;
pub mod old_sequence;
pub mod plan;

use pgrx::PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED;
use pgrx::pg_sys::Oid;
use shardid_core::id::{self, Shard};
use shardid_core::tick::Timescale;
use shardid_pg::error::{Error, INVALID_ARGUMENT, TIME_OUT_OF_RANGE, WRONG_STATE};
use shardid_pg::{context, spi, text, wait};

use self::key::{Key, Table};
use self::plan::NarrowColumn;
use crate::catalog::extension_schema;
use crate::generator::{self, shards};
use crate::pg::clock;
use crate::{rights, settings, time};

/// With no `shard`, a table in a shard's schema mints for that shard, and any other for
/// `shardid.default_shard`.
pub fn adopt(table: Oid, column: &str, shard: Option<Shard>) {
    rights::require_administrator("adopt a table");
    context::require_writable(c"adopt()");
    require_fresh_snapshots();
    let table = Table::find(table);
    let fixed_shard = choose_shard(&table, shard);
    let shard = fixed_shard.unwrap_or_else(settings::default_shard);
    let scale = shards::prepare(shard);

    let oid = table.oid;
    let find_key = || Key::find(Table::find(oid), column);
    locks::require_owner(oid);
    let key = find_key();
    let narrow = plan::narrow_columns(&key);
    // Before the locks, so that a refusal holds up nobody.
    require_no_obstacle(&key, &narrow);
    advice::give(&key, &narrow);

    locks::lock_all(|| touched_relations(&find_key()));
    let key = find_key();
    let (narrow, old_sequences) = (plan::narrow_columns(&key), key.old_sequences());
    require_no_obstacle(&key, &narrow);
    let highest = key.highest_id().filter(|id| *id >= 0);
    if let Some(highest) = highest {
        require_past(&key, highest, scale);
    }
    constraints::require_room(
        &key,
        id::from_tick(generator::read_clock(scale) << scale.counter_bits, shard),
    );

    announce(&key, &narrow);
    drop_identity(&key);
    widen(&narrow);
    let argument = fixed_shard.map_or(String::new(), |shard| format!("{shard}::bigint"));
    let default = format!("{}.next_id({argument})", extension_schema());
    alter(&key.table.name, &format!("ALTER COLUMN {} SET DEFAULT {default}", key.quoted_column()));
    old_sequences.into_iter().for_each(|it| it.retire(&key.name()));

    if let Some(highest) = highest {
        if fixed_shard.is_none() {
            // Other connections may mint for other shards, which only the clock lifts.
            let passed_at_ms = scale.start_of(id::milliseconds(highest) + 1);
            wait::sleep_micros(passed_at_ms * 1000 - clock::unix_micros());
        }
        // Last, because a rollback does not undo it.
        shards::advance_past(shard, id::tick_above(highest, shard));
    }
}

/// An older snapshot would miss the rows and foreign keys added while we waited for a lock.
fn require_fresh_snapshots() {
    if !context::is_read_committed() {
        let level = shardid_pg::settings::get(c"transaction_isolation");
        Error::new(WRONG_STATE, format!("cannot adopt a table at isolation level {level}"))
            .hint("Start the transaction with: BEGIN ISOLATION LEVEL READ COMMITTED;")
            .raise();
    }
}

fn choose_shard(table: &Table, asked: Option<Shard>) -> Option<Shard> {
    match (Shard::from_schema_name(&table.schema), asked) {
        (Some(home), Some(asked)) if home != asked => Error::new(
            INVALID_ARGUMENT,
            format!("cannot adopt {} for shard {asked}: it is in shard {home}", table.name),
        )
        .hint("Leave the shard out.")
        .raise(),
        (home, asked) => home.or(asked),
    }
}

fn alter(table: &str, change: &str) {
    spi::run(&format!("ALTER TABLE {table} {change}"), &[]);
}

fn touched_relations(key: &Key) -> Vec<Oid> {
    let narrow = plan::narrow_columns(key);
    narrow.iter().filter(|it| !it.is_inherited).for_each(|it| locks::require_owner(it.relation));
    let tables: Vec<Oid> = narrow.iter().map(|it| it.relation).collect();
    let columns: Vec<i16> = narrow.iter().map(|it| it.number).collect();
    let sequences: Vec<Oid> = key.old_sequences().iter().map(|it| it.oid).collect();
    let parameters = [key.table.oid.into(), tables.into(), columns.into(), sequences.into()];
    spi::select(include_str!("touched.sql"), &parameters, |row| row.get("relation"))
}

fn require_no_obstacle(key: &Key, narrow: &[NarrowColumn]) {
    let describe = |it: &NarrowColumn| {
        Some(format!("{}.{} is held back by {}.", it.table, it.column, it.obstacles.as_ref()?))
    };
    let obstacles: Vec<String> = narrow.iter().filter_map(describe).collect();
    if !obstacles.is_empty() {
        Error::new(
            ERRCODE_FEATURE_NOT_SUPPORTED,
            format!("cannot adopt {}: other objects keep it from becoming bigint", key.name()),
        )
        .detail(obstacles.join("\n"))
        .hint(
            "In one transaction, drop them, adopt the table and create them again. \
             A partition key cannot change its type: copy the rows to a table where it is bigint.",
        )
        .raise();
    }
}

/// Allows what `next_id_after` would, as the old generator may run on another clock.
fn require_past(key: &Key, highest: i64, scale: Timescale) {
    let minted_in = id::milliseconds(highest);
    if minted_in - generator::read_clock(scale) > settings::max_skew_ms() {
        Error::new(
            TIME_OUT_OF_RANGE,
            format!("cannot adopt {}: its ID {highest} would lie in the future", key.name()),
        )
        .detail(format!(
            "On this database's epoch, {}, that ID is from {}.",
            time::describe(scale.epoch_ms),
            time::describe(scale.start_of(minted_in))
        ))
        .hint(
            "The likely cause is that the IDs count from an earlier epoch. Before minting any, \
             set that one, as for Instagram's: SELECT shardid.set_epoch('2011-08-24 21:07:01.721+00');",
        )
        .raise();
    }
}

fn announce(key: &Key, narrow: &[NarrowColumn]) {
    let mut tables: Vec<&str> = narrow.iter().map(|it| it.table.as_str()).collect();
    tables.dedup();
    let tables = if tables.is_empty() { "no table".into() } else { tables.join(", ") };
    pgrx::notice!("{}", text::for_message(format!("adopting {} rewrites {tables}", key.name())));
}

/// From PostgreSQL 17 a partition shares its parent's identity; before, it can have its own.
fn drop_identity(key: &Key) {
    const TOPMOST: &str = "
        WITH RECURSIVE tree (relation, depth) AS (
            SELECT $1, 0 UNION SELECT inhrelid, depth + 1 FROM tree JOIN pg_inherits ON inhparent = relation)
        SELECT relation::regclass::text FROM tree JOIN pg_attribute ON attrelid = relation
        WHERE attname = $2 AND attidentity <> '' ORDER BY depth LIMIT 1";
    while let Some(table) = spi::text(TOPMOST, &[key.table.oid.into(), key.column.as_str().into()])
    {
        alter(&table, &format!("ALTER COLUMN {} DROP IDENTITY", key.quoted_column()));
    }
}

/// One statement for each table, so that it is rewritten once.
fn widen(narrow: &[NarrowColumn]) {
    let own: Vec<&NarrowColumn> = narrow.iter().filter(|it| !it.is_inherited).collect();
    for columns in own.chunk_by(|a, b| a.table == b.table) {
        let changes: Vec<String> =
            columns.iter().map(|it| format!("ALTER COLUMN {} TYPE bigint", it.column)).collect();
        alter(&columns[0].table, &changes.join(", "));
    }
}
