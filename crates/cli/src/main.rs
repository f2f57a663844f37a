//! The `shardid` command.

mod bounds;
mod database;
mod decode;
mod doctor;
mod layout;
mod migrate;
mod pasted;
mod rebalance;
mod scripts;
mod status;
mod table;
mod time;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Decodes shardid's IDs, and migrates, checks and rebalances its shards
#[derive(Parser)]
#[command(name = "shardid", version)]
#[command(after_help = "\
Examples:
  shardid decode 727049253087608832
  shardid bounds 2026-01-01 2026-01-31
  shardid migrate db/shards --url postgres://admin@db1.internal/app
  PGHOST=db1.internal PGDATABASE=app shardid status

Exits with 1 on an error, and with 2 if it cannot connect or an argument is wrong.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The coordinator, as postgres://user@host:port/database. The PG* variables give whatever it leaves out
    #[arg(long, short = 'd', global = true, display_order = 100)]
    url: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    Decode(decode::Decode),
    Bounds(bounds::Bounds),
    Migrate(migrate::Migrate),
    Status(status::Status),
    Doctor(doctor::Doctor),
    Rebalance(rebalance::Rebalance),
}

fn run(Arguments { command, url }: Arguments) -> Result<ExitCode> {
    let url = url.as_deref();
    match command {
        Command::Decode(it) => it.run(),
        Command::Bounds(it) => it.run(),
        Command::Migrate(it) => {
            let scripts = scripts::read(&it.directory)?;
            database::with(url, async |database| migrate::apply(database, &scripts).await)
        }
        Command::Status(_) => database::with(url, status::show),
        Command::Doctor(_) => database::with(url, doctor::examine),
        Command::Rebalance(it) => database::with(url, async |database| it.run(database).await),
    }
}

fn main() -> ExitCode {
    run(Arguments::parse()).unwrap_or_else(|error| {
        // As when `head` has read enough.
        if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::from(141);
        }
        eprintln!("error: {error:#}");
        ExitCode::from(if error.is::<database::Unreachable>() { 2 } else { 1 })
    })
}
