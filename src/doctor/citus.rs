//! The workers of a Citus cluster, and the shards that it has.

use std::collections::BTreeMap;

use shardid_core::citus::worker_number;
use shardid_core::id::Shard;

use super::{Finding, Severity, skew};
use crate::catalog::{Config, Placement, citus};
use crate::citus::workers::{self, Answer};
use crate::citus::{publishing, schemas};
use crate::cluster::rpc::{Connection, EXTENSION_VERSION};
use crate::pg::clock;
use crate::{codes, settings};

const SYNC: &str = "SELECT shardid.sync_workers();";

pub fn check() -> Vec<Finding> {
    if !citus::is_coordinator() {
        return Vec::new();
    }
    let mut workers = Workers::default();
    workers.check_numbers();
    workers.check_agreement();
    workers.check_clocks();
    workers.findings.into_values().chain(undistributed()).collect()
}

/// Each worker's first finding. The rest often follow from it.
#[derive(Default)]
struct Workers {
    findings: BTreeMap<String, Finding>,
}

impl Workers {
    fn report(&mut self, worker: &str, severity: Severity, problem: String, remedy: &str) {
        let finding = || Finding::new(severity, format!("worker {worker}"), problem, remedy);
        self.findings.entry(worker.into()).or_insert_with(finding);
    }

    fn check_numbers(&mut self) {
        const RESYNC: &str = "SELECT start_metadata_sync_to_all_nodes();";
        let answers = workers::ask("SELECT groupid FROM pg_catalog.pg_dist_local_group");
        let taken = publishing::taken_numbers();
        for Answer { worker, group, result } in &answers {
            let claimed = result.as_ref().map(|text| text.parse().ok().and_then(worker_number));
            let twin = answers.iter().find(|it| it.worker != *worker && it.result == *result);
            let (problem, remedy) = match (claimed, twin) {
                (Err(cause), _) => (
                    format!("it is unreachable: {cause}"),
                    "SELECT * FROM citus_check_cluster_node_health(); -- then start it, or promote its standby",
                ),
                (Ok(None), _) => {
                    ("it has no number, as Citus has not synced its metadata".into(), RESYNC)
                }
                (Ok(Some(number)), Some(twin)) => (
                    format!("number {number} has two minters: this worker and {}", twin.worker),
                    RESYNC,
                ),
                (Ok(Some(number)), None) if Some(number) != worker_number(*group) => (
                    format!("it mints for {number}, which is not the number of its group, {group}"),
                    RESYNC,
                ),
                (Ok(Some(number)), None)
                    if taken.iter().any(|it| it.contains(&number.number().into())) =>
                {
                    let problem = format!(
                        "it cannot mint: its number, {number}, belongs to a shard or a pool"
                    );
                    let remedy = "SELECT citus_add_node(host, port, groupid => 8192 - n); -- in its place, for a free number n; or mint only on the coordinator";
                    self.report(worker, Severity::Warning, problem, remedy);
                    continue;
                }
                _ => continue,
            };
            self.report(worker, Severity::Error, problem, remedy);
        }
    }

    fn check_agreement(&mut self) {
        const UPDATE: &str =
            "ALTER EXTENSION shardid UPDATE; -- with the same release installed on every node";
        const EPOCH: &str = "SELECT to_char(shardid.epoch() AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.MS \"UTC\"')";
        const LAYOUTS: &str = "
            SELECT md5(string_agg(concat_ws(' ', name, time_bits, node_bits, sequence_bits, field_order,
                                            extract(epoch FROM time_unit), extract(epoch FROM epoch)), '' ORDER BY name COLLATE \"C\"))
            FROM shardid.layouts";
        let has_count = Config::read().shard_count.is_some();
        for (applies, subject, query, remedy) in [
            (true, "version of shardid", EXTENSION_VERSION, UPDATE),
            (true, "epoch", EPOCH, SYNC),
            (true, "digest of layouts", LAYOUTS, SYNC),
            (has_count, "shard for key -1", "SELECT shardid.shard_for(-1)::text", SYNC),
            (codes::has_key(), "public code of 0", "SELECT shardid.public_id(0)", SYNC),
        ] {
            let Some(here) = applies.then(|| Connection::InProcess.row::<String>(query, &[]))
            else {
                continue;
            };
            for Answer { worker, result, .. } in workers::ask(query) {
                let problem = match result {
                    Ok(there) if there == here => continue,
                    Ok(there) if there.is_empty() => format!("it has no {subject}"),
                    Ok(there) => {
                        format!("its {subject} is {there}, and the coordinator's is {here}")
                    }
                    Err(cause) => format!("it cannot tell its {subject}: {cause}"),
                };
                self.report(&worker, Severity::Error, problem, remedy);
            }
        }
    }

    fn check_clocks(&mut self) {
        const LEAD: &str =
            "SELECT (extract(epoch FROM max(lead)) * 1000)::bigint FROM shardid.status";
        let numbers = |query| {
            workers::ask(query)
                .into_iter()
                .filter_map(|it| Some((it.worker, it.result.ok()?.parse::<i64>().ok()?)))
        };
        let asked_ms = clock::unix_ms();
        let clocks = numbers(skew::NOW);
        let answered_ms = clock::unix_ms();
        for (worker, there_ms) in clocks {
            if let Some(problem) = skew::problem(there_ms, asked_ms, answered_ms) {
                self.report(&worker, Severity::Warning, problem, skew::REMEDY);
            }
        }
        let own_numbers: BTreeMap<String, i64> =
            numbers("SELECT shard FROM shardid.status").collect();
        for (worker, lead_ms) in
            numbers(LEAD).filter(|it| it.1 > 2 * settings::explainable_lead_ms())
        {
            let problem = format!(
                "it is {} s ahead of its clock: its IDs are unique, but decode to future times",
                lead_ms / 1000
            );
            let number = own_numbers.get(&worker).copied().unwrap_or_default();
            let remedy = format!(
                "SELECT shardid.rewind({number}); -- on that worker, once its clock is right"
            );
            self.report(&worker, Severity::Warning, problem, &remedy);
        }
    }
}

fn undistributed() -> Vec<Finding> {
    let distributed: Vec<Shard> = schemas::distributed();
    if distributed.is_empty() {
        return Vec::new();
    }
    let left =
        Placement::all().into_iter().find(|row| distributed.binary_search(&row.shard).is_err());
    let shards = left.map(|row| {
        let problem = format!("shard {} is not distributed, though others are", row.shard);
        Finding::new(Severity::Warning, "shard map", problem, "CALL shardid.distribute_shards();")
    });
    let tables = schemas::local_tables(&distributed).into_iter().map(|table| {
        let (subject, problem) = (
            format!("{}.{}", table.schema, table.name),
            "it is on the coordinator, apart from its shard",
        );
        Finding::new(Severity::Warning, subject, problem, table.remedy())
    });
    shards.into_iter().chain(tables).collect()
}
