//! `shardid doctor`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use crate::database::Database;
use crate::table::Table;

/// Print what is wrong, each with its remedy
#[derive(Args)]
#[command(after_help = "\
Exits with 0 if there are only warnings, 1 if there is an error, and 2 if it cannot connect.

Example:
  shardid doctor --url postgres://admin@db1.internal/app || echo 'Look at shardid'")]
pub struct Doctor;

pub async fn examine(database: &Database) -> Result<ExitCode> {
    const COLUMNS: [&str; 4] = ["severity", "subject", "problem", "remedy"];
    database.require_extension("doctor")?;
    let rows = database.query("SELECT * FROM shardid.doctor()", &[]).await?;
    let findings: Vec<[String; 4]> = rows.iter().map(|row| COLUMNS.map(|it| row.get(it))).collect();
    let has_error = findings.iter().any(|[severity, ..]| severity == "error");

    if findings.is_empty() {
        database.say("All is well.");
    }
    let mut table = Table::new(COLUMNS.map(|heading| (heading, 0)));
    for finding in findings {
        if io::stdout().is_terminal() {
            let [severity, subject, problem, remedy] = finding;
            writeln!(io::stdout(), "{severity}: {subject}: {problem}\n    {remedy}")?;
        } else {
            table.row(finding)?;
        }
    }
    Ok(if has_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
