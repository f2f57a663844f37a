//! The connection of a command, what the server says on it, and Ctrl-C.

use std::fmt;
use std::pin::pin;
use std::process::ExitCode;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use shardid_client::tokio_postgres::error::{DbError, Severity};
use shardid_client::tokio_postgres::{Client, Row};
use shardid_client::{Error, Parameters, Settings};

/// It has an exit status of its own.
#[derive(Debug)]
pub struct Unreachable(Error);

impl std::error::Error for Unreachable {}

impl fmt::Display for Unreachable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

pub struct Database {
    pub is_extension: bool,
    /// Hidden until `show_progress`, and always where standard error is no terminal. It shows the latest notice.
    pub progress: ProgressBar,
    settings: Settings,
    client: Client,
}

/// Runs a command. Ctrl-C cancels its statement, which would otherwise go on without us.
pub fn with(
    url: Option<&str>,
    command: impl AsyncFnOnce(&Database) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let settings = url.map_or_else(Settings::from_env, Settings::from_url).map_err(Unreachable)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let database = Database::connect(settings, ProgressBar::hidden()).await?;
        let mut work = pin!(command(&database));
        let outcome = tokio::select! {
            outcome = &mut work => outcome,
            _ = tokio::signal::ctrl_c() => {
                database.settings.cancel(database.client.cancel_token()).await?;
                database.say("Interrupted. Repeat the command to resume.");
                Ok(ExitCode::from(130))
            }
        };
        database.progress.finish_and_clear();
        outcome
    })
}

impl Database {
    async fn connect(settings: Settings, progress: ProgressBar) -> Result<Self> {
        const EDITION: &str = "
            SELECT to_regclass('shardid.shard_map') IS NOT NULL, to_regclass('shardid.membership') IS NOT NULL";
        let bar = progress.clone();
        let client = settings.connect(move |it| pass_on(&it, &bar)).await.map_err(Unreachable)?;
        let edition = client.query_typed_one(EDITION, &[]).await.map_err(Error::from)?;
        if !edition.get::<_, bool>(0) {
            bail!(
                "{settings} does not have shardid\nHINT: Check the database's name, or run: CREATE EXTENSION shardid;"
            );
        }
        Ok(Self { is_extension: edition.get(1), progress, settings, client })
    }

    /// A second connection, for watching the first.
    pub async fn another(&self) -> Result<Self> {
        Self::connect(self.settings.clone(), self.progress.clone()).await
    }

    pub async fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Error> {
        Ok(self.client.query(sql, parameters).await?)
    }

    /// `what` completes "the plain edition has no ...".
    pub fn require_extension(&self, what: &str) -> Result<()> {
        if !self.is_extension {
            bail!("the plain edition has no {what}\nHINT: It needs the shardid extension.");
        }
        Ok(())
    }

    pub fn show_progress(&self, length: usize) {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed:>3}  {wide_msg}");
        self.progress.set_style(style.expect("the template is valid"));
        self.progress.set_length(length as u64);
        self.progress.reset();
        self.progress.set_draw_target(ProgressDrawTarget::stderr());
    }

    /// Writes a line to standard error, above the progress bar.
    pub fn say(&self, line: &str) {
        self.progress.suspend(|| eprintln!("{line}"));
    }

    /// The same for standard output. A reader that has gone is no reason to stop half way.
    pub fn print(&self, line: &str) {
        use std::io::Write;
        _ = self.progress.suspend(|| writeln!(std::io::stdout(), "{line}"));
    }
}

/// On a terminal, each mere notice replaces the last, beside the bar.
fn pass_on(notice: &DbError, progress: &ProgressBar) {
    let is_warning = notice.parsed_severity() == Some(Severity::Warning);
    if is_warning || notice.hint().is_some() || progress.is_hidden() {
        progress.suspend(|| eprintln!("{notice}"));
    } else {
        progress.set_message(notice.message().to_owned());
    }
}
