//! Each local shard against its row in the map.

use std::collections::HashSet;

use shardid_core::id::MAX_TICK;
use shardid_pg::spi;

use super::{Finding, Severity};
use crate::catalog::{Config, Placement};
use crate::generator::sequence_checks;
use crate::generator::status::LocalShard;

pub fn check() -> Vec<Finding> {
    let names = |sql: &str| -> HashSet<String> {
        spi::select(sql, &[], |row| row.text("name")).into_iter().collect()
    };
    let schemas =
        names("SELECT nspname::text AS name FROM pg_namespace WHERE nspname ~ '^shard_[0-9]+$'");
    let with_function = names(
        "SELECT pronamespace::regnamespace::text AS name FROM pg_proc WHERE proname = 'next_id' AND pronargs = 0",
    );

    let mut findings = Vec::from_iter(unfinished_creation());
    for local in LocalShard::all() {
        let shard = local.shard;
        let mut report = |severity, problem: String, remedy: String| {
            findings.push(Finding::new(severity, format!("shard {shard}"), problem, remedy));
        };
        let schema = shard.schema_name();
        let recreate = format!(
            "SELECT shardid.create_shard({shard}); -- or, if it was renamed, rename it back"
        );
        let Some(sequence) = &local.sequence else {
            let missing = if schemas.contains(&schema) {
                format!("sequence {schema}.id_seq")
            } else {
                format!("schema {schema}")
            };
            report(Severity::Error, format!("{missing} is missing"), recreate);
            continue;
        };
        if local.schema_name.is_some() && !with_function.contains(&schema) {
            report(Severity::Error, format!("function {schema}.next_id() is missing"), recreate);
        }
        for flaw in sequence_checks::flaws(sequence, MAX_TICK) {
            report(Severity::Error, flaw.problem, flaw.remedy);
        }
        if sequence.max_value > MAX_TICK {
            report(
                Severity::Warning,
                format!(
                    "sequence {} accepts values above {MAX_TICK}, so setval could ruin it",
                    sequence.name
                ),
                format!("ALTER SEQUENCE {} MAXVALUE {MAX_TICK};", sequence.name),
            );
        }
        if local.has_run_ahead() {
            report(
                Severity::Warning,
                format!(
                    "shard {shard} is {} s ahead of the clock: its IDs are unique, but decode to future times",
                    local.lead_ms() / 1000
                ),
                format!(
                    "SELECT shardid.rewind({shard}); -- only if the clock is right now; if it is behind, correct it instead"
                ),
            );
        }
    }
    findings
}

fn unfinished_creation() -> Option<Finding> {
    let count = Config::read().shard_count?;
    let mapped = Placement::all().len();
    (mapped < count as usize).then(|| {
        let problem = format!("only {mapped} of {count} shards exist");
        Finding::new(
            Severity::Error,
            "shard map",
            problem,
            format!("CALL shardid.create_shards({count});"),
        )
    })
}
