//! `shardid rebalance`.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use shardid_client::tokio_postgres::Row;
use tokio::sync::oneshot;

use crate::database::Database;

/// Even out the servers: show the plan, ask, and move the shards
#[derive(Args)]
#[command(after_help = "\
The shards stay in service. After an interruption, repeat the command soon: an unfinished move holds WAL.

Examples:
  shardid rebalance
  shardid rebalance --balance bytes --yes")]
pub struct Rebalance {
    /// What to even out
    #[arg(long, default_value = "shards", value_parser = ["shards", "bytes"], ignore_case = true)]
    balance: String,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

struct Move {
    shard: i32,
    source: String,
    target: String,
}

impl Move {
    fn of(row: &Row) -> Self {
        Self { shard: row.get("shard"), source: row.get("source"), target: row.get("target") }
    }
}

impl Rebalance {
    pub async fn run(&self, database: &Database) -> Result<ExitCode> {
        const UNFINISHED: &str =
            "SELECT * FROM shardid.moves WHERE finished_at IS NULL ORDER BY id";
        database.require_extension("moves")?;
        let balance = self.balance.to_lowercase();
        let planned =
            database.query("SELECT * FROM shardid.rebalance_plan($1)", &[&balance]).await?;
        let mut plan: Vec<Move> =
            database.query(UNFINISHED, &[]).await?.iter().map(Move::of).collect();
        for next in planned.iter().map(Move::of) {
            if !plan.iter().any(|it| (it.shard, &it.target) == (next.shard, &next.target)) {
                plan.push(next);
            }
        }
        if plan.is_empty() {
            database.print("The servers are even: there is nothing to move.");
            return Ok(ExitCode::SUCCESS);
        }
        describe(&plan).iter().for_each(|line| database.print(line));
        if !self.yes && !agrees(plan.len()).await? {
            bail!("nothing was moved\nHINT: Answer y, or pass --yes.");
        }

        let mut watcher = Watcher::begin(database.another().await?).await?;
        database.show_progress(plan.len());
        let parameters = [&balance as _];
        let mut call = pin!(database.query("CALL shardid.rebalance($1)", &parameters));
        let outcome = tokio::select! {
            outcome = &mut call => outcome,
            () = watcher.follow() => call.await,
        };
        let last_look = watcher.look().await;
        outcome?;
        last_look?;
        database.print(&format!(
            "Moved {}. Once you are content, free their space: CALL shardid.drop_old_copies();",
            count_of_shards(database.progress.position() as usize)
        ));
        Ok(ExitCode::SUCCESS)
    }
}

/// A line for each pair of servers, since a plan can have a thousand moves.
fn describe(plan: &[Move]) -> Vec<String> {
    const LISTED: usize = 12;
    let mut by_way: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for Move { shard, source, target } in plan {
        by_way.entry((source, target)).or_default().push(shard.to_string());
    }
    let line = |((source, target), shards): (_, Vec<String>)| {
        let more = if shards.len() > LISTED { ", ..." } else { "" };
        let listed = shards[..shards.len().min(LISTED)].join(", ");
        format!("{source} -> {target}: {} ({listed}{more})", count_of_shards(shards.len()))
    };
    by_way.into_iter().map(line).collect()
}

fn count_of_shards(count: usize) -> String {
    format!("{count} shard{}", if count == 1 { "" } else { "s" })
}

/// Reads on a thread that nothing waits for, so that Ctrl-C ends the program.
async fn agrees(moves: usize) -> Result<bool> {
    eprint!("Move {}? [y/N] ", count_of_shards(moves));
    let (send, answer) = oneshot::channel();
    std::thread::spawn(|| send.send(io::stdin().lines().next()));
    let answer = answer.await?.transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Reports each move as it finishes.
struct Watcher {
    database: Database,
    /// Every earlier move had finished before we began.
    first_id: i32,
    reported: HashSet<i32>,
}

impl Watcher {
    async fn begin(database: Database) -> Result<Self> {
        const FIRST: &str = "SELECT coalesce(min(id) FILTER (WHERE finished_at IS NULL), max(id) + 1, 0) FROM shardid.moves";
        let first_id = database.query(FIRST, &[]).await?[0].get(0);
        let mut watcher = Self { database, first_id, reported: HashSet::new() };
        watcher.reported = watcher.done().await?.iter().map(|row| row.get("id")).collect();
        Ok(watcher)
    }

    /// Returns only if it loses its connection, which is no reason to stop the moves.
    async fn follow(&mut self) {
        while self.look().await.is_ok() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    async fn look(&mut self) -> Result<()> {
        let progress = &self.database.progress;
        for row in self.done().await? {
            if self.reported.insert(row.get("id")) {
                let Move { shard, source, target } = Move::of(&row);
                progress.inc(1);
                if progress.is_hidden() {
                    self.database.print(&format!("Shard {shard} moved from {source} to {target}"));
                }
            }
        }
        progress.tick();
        Ok(())
    }

    async fn done(&self) -> Result<Vec<Row>> {
        const DONE: &str =
            "SELECT * FROM shardid.moves WHERE id >= $1 AND step = 'done' ORDER BY id";
        Ok(self.database.query(DONE, &[&self.first_id]).await?)
    }
}
