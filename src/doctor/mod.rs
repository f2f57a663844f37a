//! `shardid.doctor()`: what is wrong or soon will be, each with the command that mends it.

mod citus;
mod clocks;
mod cluster;
mod columns;
mod copies;
mod database;
mod old_sequences;
mod pools;
mod routers;
mod shards;
mod skew;
mod spread;

use shardid_pg::settings;

use crate::rights;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

pub struct Finding {
    pub severity: Severity,
    pub subject: String,
    pub problem: String,
    pub remedy: String,
}

impl Finding {
    pub fn new(
        severity: Severity,
        subject: impl Into<String>,
        problem: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { severity, subject: subject.into(), problem: problem.into(), remedy: remedy.into() }
    }
}

const CHECKS: &[fn() -> Vec<Finding>] = &[
    shards::check,
    columns::check,
    old_sequences::check,
    clocks::check,
    database::check,
    copies::check,
    cluster::check,
    citus::check,
    spread::check,
    pools::check,
];

/// Every finding, errors first.
pub fn examine() -> Vec<Finding> {
    rights::require_administrator("run doctor()");
    // The checks join whole catalogs. The planner takes a pattern of names to match a row or two where
    // it matches one in every shard, and its nested loops are then quadratic.
    let hashing = [(c"enable_nestloop", c"off"), (c"jit", c"off")];
    let mut findings: Vec<Finding> =
        settings::with(&hashing, || CHECKS.iter().flat_map(|check| check()).collect());
    findings.sort_by_key(|finding| finding.severity);
    findings
}
