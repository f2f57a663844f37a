//! `shardid bounds`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use shardid_client::Id;

use crate::layout::LayoutOptions;
use crate::table::Table;
use crate::time::{self, Period};

/// Print the lowest and the highest ID of a range of time, with no database
#[derive(Args)]
#[command(after_help = "\
A time is in UTC unless it names an offset or a zone. Both ends are included, and a date is its whole day.

Examples:
  shardid bounds 2026-01-31
  shardid bounds '2026-01-31 18:00+01' now
  shardid bounds '2026-01-01[Europe/Paris]' '2026-01-31[Europe/Paris]'")]
pub struct Bounds {
    /// A date, a time, or now
    #[arg(value_parser = time::period)]
    from: Period,
    /// By default, the same as FROM
    #[arg(value_parser = time::period)]
    to: Option<Period>,
    #[command(flatten)]
    layout: LayoutOptions,
}

impl Bounds {
    pub fn run(&self) -> Result<ExitCode> {
        let (first_ms, last_ms) = (self.from.first_ms, self.to.unwrap_or(self.from).last_ms);
        let [first, last] = [first_ms, last_ms].map(|at| time::format(at).unwrap_or_default());
        ensure!(first_ms <= last_ms, "FROM, {first}, is after TO, {last}");

        let layout = self.layout.chosen();
        let mut table = Table::new([("id", 20), ("at", 0)]);
        table.row([Id::floor(&layout, first_ms).to_string(), first])?;
        table.row([Id::ceil(&layout, last_ms).to_string(), last])?;
        Ok(ExitCode::SUCCESS)
    }
}
