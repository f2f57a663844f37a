//! Replacing a stored script.

use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi;

use super::script::{self, Part};
use super::{hints, progress, settings};
use crate::catalog::{Migration, Move, Script};
use crate::cluster::step;

/// Raises if any shard has run what would change.
pub(super) fn correct(stored: &Migration, script: &Script) {
    let (old, new) = (script::parts(&stored.script), script::parts(script));
    let alike =
        old.iter().zip(&new).take_while(|(old, new)| script::is_same(&old.sql, &new.sql)).count();
    // Only a script that runs in parts can take up from the middle, and it needs a part to end with.
    let kept = if script::needs_own_connection(&new) { alike.min(new.len() - 1) } else { 0 };
    if let Some(shard) = progress::first_reached(stored, kept) {
        Error::new(
            WRONG_STATE,
            format!("migration \"{}\" has already run with another script", stored.name),
        )
        .detail(format!("It has reached shard {shard}, and all shards must get the same."))
        .hint(if stored.is_finished {
            "Put the change in a new migration.".into()
        } else {
            format!(
                "Mend the cause, or change what the other shards will run with shardid.amend_migration. Then run: {}",
                stored.resume_command()
            )
        })
        .raise();
    }
    store(stored, &script.text);
}

/// Gives a script the settings of this call, unless a shard has run it under others.
pub(super) fn take_settings(stored: &Migration) {
    let current = settings::current();
    let is_due = Migration::can_keep_settings()
        && stored.script.settings != Script::new(&current, "").settings
        && progress::first_reached(stored, 0).is_none();
    if is_due {
        store_settings(stored.version, &current);
    }
}

pub(super) fn store_settings(version: i32, settings: &str) {
    spi::run(
        "UPDATE shardid.migrations SET settings = $2 WHERE version = $1",
        &[version.into(), settings.into()],
    );
}

/// Replaces a script even though shards have run it.
pub fn amend(name: &str, text: &str) {
    let action = format!("amend migration \"{name}\"");
    step::begin(&action);
    Move::require_none_unfinished(&action);
    let stored = Migration::named(name).unwrap_or_else(|| Migration::unknown(name).raise());
    let script = stored.script.with_text(script::without_mark(text));
    let old = script::parts(&stored.script);
    let new = script::checked_parts(name, &script, hints::for_shards);
    let kinds = |parts: &[Part]| parts.iter().map(|part| part.kind).collect::<Vec<_>>();
    if !stored.is_finished && kinds(&old) != kinds(&new) {
        Error::new(WRONG_STATE, format!("cannot {action}: the new script runs in other parts"))
            .hint("Until it is finished, keep each CONCURRENTLY, REINDEX and VACUUM statement in its place.")
            .raise();
    }
    store(&stored, &script.text);
}

fn store(stored: &Migration, script: &str) {
    spi::run(
        "UPDATE shardid.migrations SET script = $2, rewrites = false WHERE version = $1",
        &[stored.version.into(), script.into()],
    );
}
