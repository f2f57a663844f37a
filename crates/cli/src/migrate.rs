//! `shardid migrate`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Args;

use crate::database::Database;
use crate::scripts::Script;

/// Apply a folder's .sql files to every shard, each once
#[derive(Args)]
#[command(after_help = "\
Files run in natural order, 2 before 10, and are known by their names. Repeat the command to resume.

Examples:
  shardid migrate db/shards
  shardid migrate db/shards --url postgres://admin@db1.internal/app")]
pub struct Migrate {
    /// The folder
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
}

struct Stored {
    name: String,
    text: String,
    is_finished: bool,
}

impl Stored {
    fn has_text_of(&self, script: &Script) -> bool {
        self.text.trim().lines().eq(script.text.trim().lines())
    }
}

pub async fn apply(database: &Database, scripts: &[Script]) -> Result<ExitCode> {
    let rows = database.query("SELECT name, script, finished FROM shardid.migrations", &[]).await?;
    let history: Vec<Stored> = (rows.iter())
        .map(|row| Stored { name: row.get(0), text: row.get(1), is_finished: row.get(2) })
        .collect();
    let stored = |script: &Script| history.iter().find(|it| it.name == script.name);
    let is_applied = |script: &Script| stored(script).is_some_and(|it| it.is_finished);

    for (index, script) in scripts.iter().enumerate().filter(|(_, it)| stored(it).is_none()) {
        require_not_renamed(script, &history, scripts)?;
        if let Some(later) = scripts[index..].iter().find(|it| is_applied(it)) {
            database.say(&format!(
                "warning: {} runs after {}, which is already applied; a new database will have them the other way round",
                script.name, later.name
            ));
        }
    }

    database.show_progress(scripts.len());
    let mut applied = 0;
    for script in scripts {
        // The server judges even one that is applied: its file may have changed, or a shard be new.
        let is_unchanged = stored(script).is_some_and(|it| it.has_text_of(script));
        let text = Some(&script.text).filter(|_| !is_unchanged);
        let outcome = database.query("CALL shardid.migrate($1, $2)", &[&script.name, &text]).await;
        outcome.with_context(|| script.path.display().to_string())?;
        if !is_applied(script) {
            database.print(&format!("Applied {}", script.name));
            applied += 1;
        }
        database.progress.inc(1);
    }
    database.print(&format!("{applied} applied now, {} before", scripts.len() - applied));
    Ok(ExitCode::SUCCESS)
}

/// Under a new name it would run a second time.
fn require_not_renamed(script: &Script, history: &[Stored], scripts: &[Script]) -> Result<()> {
    let has_no_file = |stored: &&Stored| scripts.iter().all(|it| it.name != stored.name);
    match history.iter().filter(has_no_file).find(|it| it.is_finished && it.has_text_of(script)) {
        Some(Stored { name, .. }) => bail!(
            "{} has already run, as \"{name}\"\nHINT: Name it {name}.sql. To run it again, keep both files.",
            script.path.display()
        ),
        None => Ok(()),
    }
}
