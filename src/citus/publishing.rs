//! Keeping the function that carries the coordinator's settings to its workers up to date.

use std::ops::RangeInclusive;

use shardid_core::citus::{ClusterSettings, merged};
use shardid_core::id::Shard;
use shardid_core::layout::DEFAULT;
use shardid_pg::error::{Error, NOT_PERMITTED, WRONG_STATE};
use shardid_pg::extension::{self, Extension};
use shardid_pg::settings::{self, SAFE_SEARCH_PATH};
use shardid_pg::spi::{quote_identifier, quote_literal};
use shardid_pg::{context, plan, row, session, spi};

use super::workers::{self, Answer};
use super::{key, schemas};
use crate::catalog::citus::{self, SETTINGS_PREFIX};
use crate::catalog::nodes::{self, Holder};
use crate::catalog::{self, Config, Membership};
use crate::pg::invalidation;
use crate::pg::relation::{self, Lock};
use crate::{layouts, time};

struct Carrier {
    name: String,
    source: String,
    is_distributed: bool,
}

/// Does nothing except on a coordinator whose settings differ from those last published.
pub fn publish() {
    publish_if(|carrier, source| carrier.source != source || !carrier.is_distributed);
}

pub fn publish_after_extension_change() {
    if may_publish() {
        // If the extension is Citus, it still remembers that it is not installed, and would copy nothing.
        invalidation::announce_all();
        require_superuser_if_new();
        publish();
    }
}

/// Citus creates the extension on workers as a superuser, and then lets no other role go on with it.
fn require_superuser_if_new() {
    let is_new = relation::is_new(catalog::table(catalog::SHARD_MAP));
    if is_new && citus::has_nodes() && !session::is_superuser(Extension::find().owner) {
        Error::new(
            NOT_PERMITTED,
            "only a superuser can create extension shardid on a Citus cluster",
        )
        .hint("That superuser can then hand it over, with shardid.grant_admin(role).")
        .raise();
    }
}

/// Also mends a worker whose copy is lost or was altered.
pub fn publish_again() {
    publish_if(|_, _| true);
}

/// Citus copies no member of an extension. The command that runs a script publishes when it ends.
fn may_publish() -> bool {
    !extension::is_script_running() && citus::is_coordinator()
}

fn publish_if(is_due: impl Fn(&Carrier, &str) -> bool) {
    if !may_publish() {
        return;
    }
    // Whoever publishes last must have seen what the others committed.
    relation::lock(catalog::table(c"worker_seq"), Lock::ShareRowExclusive);
    let local = [
        SAFE_SEARCH_PATH,
        (c"citus.enable_ddl_propagation", c"on"),
        (c"citus.enable_metadata_sync", c"on"),
        (c"citus.create_object_propagation", c"immediate"),
        (c"client_min_messages", c"warning"),
    ];
    let has_written = settings::with(&local, || {
        // Citus logs in to its workers as this role anyway.
        let owner = spi::value("SELECT extowner FROM pg_extension WHERE extname = 'citus'", &[]);
        let owner = owner.expect("Citus is installed");
        let mut due = carriers();
        let current = context::as_role(owner, || current_settings(key::table_name(&due[0].name)));
        let source = current.to_string();
        due.retain(|carrier| is_due(carrier, &source));
        if due.is_empty() {
            return false;
        }
        context::as_role(owner, || {
            due.iter().for_each(|carrier| write(carrier, &source));
            key::share(current.key_table.as_deref());
        });
        let mut epochs =
            due.iter().filter_map(|it| Some(ClusterSettings::parse(&it.source)?.epoch_ms));
        if let Some(old_ms) = epochs.find(|old_ms| *old_ms != current.epoch_ms) {
            require_no_worker_has_minted(old_ms, current.epoch_ms);
        }
        true
    });
    // Citus's own switch was undone with our settings. Another connection would see the old function.
    if has_written {
        schemas::use_one_connection_for_each_worker();
    }
}

/// The oldest first. With none, one that is yet to be written.
fn carriers() -> Vec<Carrier> {
    const CARRIERS: &str = "
        SELECT proname, prosrc, EXISTS (SELECT FROM pg_dist_object WHERE (classid, objid) = (pg_proc.tableoid, oid))
        FROM pg_proc WHERE pronamespace = 'shardid'::regnamespace AND proname LIKE 'citus%' AND starts_with(proname, $1)
        ORDER BY oid";
    let mut found = plan::query(CARRIERS, &[SETTINGS_PREFIX.into()]);
    if found.is_empty() {
        let name =
            plan::query("SELECT $1 || left(gen_random_uuid()::text, 8)", &[SETTINGS_PREFIX.into()]);
        found.push((row::only(name), String::new(), false));
    }
    found
        .into_iter()
        .map(|(name, source, is_distributed)| Carrier { name, source, is_distributed })
        .collect()
}

fn current_settings(key_table: Option<String>) -> ClusterSettings {
    let Config { epoch_ms, shard_count } = Config::read();
    let mut layouts = layouts::defined();
    layouts.sort_by(|a, b| a.0.cmp(&b.0));
    ClusterSettings { epoch_ms, shard_count, taken: taken_numbers(), layouts, key_table }
}

/// Those for which no worker may mint.
pub fn taken_numbers() -> Vec<RangeInclusive<i64>> {
    // The workers of two data servers would have the same numbers.
    if Membership::read().is_some_and(|here| !here.is_coordinator()) {
        return vec![0..=Shard::LIMIT - 1];
    }
    let others = nodes::taken(DEFAULT).into_iter().filter(|it| it.holder != Holder::CitusWorker);
    merged(others.map(|claim| claim.nodes).collect())
}

/// On each worker, `OWNER TO` waits for the transactions that may be minting their first ID, and keeps out new ones.
fn write(carrier: &Carrier, source: &str) {
    let function = format!("shardid.{}()", quote_identifier(&carrier.name));
    spi::run(
        &format!(
            "CREATE OR REPLACE FUNCTION {function} RETURNS void LANGUAGE sql AS {};
             ALTER FUNCTION {function} OWNER TO CURRENT_USER;
             COMMENT ON FUNCTION {function} IS 'Internal: shardid''s settings, for Citus to copy to its workers'",
            quote_literal(source)
        ),
        &[],
    );
}

fn require_no_worker_has_minted(old_ms: i64, new_ms: i64) {
    const HAS_MINTED: &str = "
        SELECT (SELECT is_called FROM shardid.worker_seq) OR (SELECT is_called FROM shardid.id_seq)";
    let refuse = |detail: String| -> ! {
        let (new, old) = (time::describe(new_ms), time::describe(old_ms));
        Error::new(WRONG_STATE, format!("cannot set the epoch to {new}: it is fixed at {old}"))
            .detail(detail)
            .hint("To decode IDs of another epoch, pass it: id_time(id, epoch).")
            .raise()
    };
    let answers = workers::ask(HAS_MINTED);
    for Answer { worker, result, .. } in &answers {
        match result.as_deref() {
            Ok("f") => {}
            Ok(_) => refuse(format!("Citus worker {worker} has minted IDs.")),
            Err(cause) => refuse(format!("Citus worker {worker} may have minted IDs: {cause}")),
        }
    }
    let was_asked = |group: &i64| answers.iter().any(|it| it.group == *group);
    if let Some(group) = citus::groups().iter().find(|it| **it > 0 && !was_asked(it)) {
        refuse(format!("The Citus worker of group {group} is disabled, and may have minted IDs."));
    }
    if !citus::groups_ever_used().iter().all(was_asked) {
        Error::new(
            WRONG_STATE,
            "a Citus worker was removed, and any ID that it minted counts from the old epoch",
        )
        .hint("Roll back, or set the old epoch again, if your tables have such IDs.")
        .warn();
    }
}
