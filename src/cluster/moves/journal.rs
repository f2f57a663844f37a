//! The coordinator's record of each move.

use shardid_core::id::Shard;

use crate::catalog;
use crate::error::{Error, WRONG_STATE};
use crate::pg::scan;
use crate::spi::{self, quote_literal};

pub const NAME_PREFIX: &str = "shardid_move_";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Preparing,
    Copying,
    Verifying,
    Switching,
    Opening,
    Cleaning,
    Done,
    Restarting,
    Aborting,
    Aborted,
}

impl Step {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn parse(name: &str) -> Option<Self> {
        use Step::*;
        [
            Preparing, Copying, Verifying, Switching, Opening, Cleaning, Done, Restarting,
            Aborting, Aborted,
        ]
        .into_iter()
        .find(|step| step.name() == name)
    }

    fn is_last(self) -> bool {
        matches!(self, Self::Done | Self::Aborted)
    }
}

pub struct Move {
    pub id: i32,
    pub shard: Shard,
    pub source: String,
    pub target: String,
    pub step: Step,
    /// Of its publication, subscription, slot and sentinel table. It needs no quotes.
    pub name: String,
    pub sync_slots: Option<String>,
    pub old_copy: Option<String>,
}

impl Move {
    pub(super) fn new(shard: Shard, source: String, target: String) -> Self {
        // A slot's name must differ from those of the server's other databases too.
        let token: Option<String> = spi::value("SELECT left(gen_random_uuid()::text, 8)", &[]);
        Self {
            id: Self::all().last().map_or(1, |last| last.id + 1),
            shard,
            source,
            target,
            step: Step::Preparing,
            name: format!("{NAME_PREFIX}{shard}_{}", token.unwrap_or_default()),
            sync_slots: None,
            old_copy: None,
        }
    }

    /// Oldest first.
    pub fn all() -> Vec<Self> {
        let read = |row: &scan::Row| {
            Some(Self {
                id: row.get("id")?,
                shard: Shard::new(row.get::<i32>("shard")?.into())?,
                source: row.text("source")?,
                target: row.text("target")?,
                step: Step::parse(&row.get::<String>("step")?)?,
                name: row.text("name")?,
                sync_slots: row.get("sync_slots"),
                old_copy: row.get("old_copy"),
            })
        };
        let mut all: Vec<Self> =
            scan::all(catalog::table(c"move_journal"), read).into_iter().flatten().collect();
        all.sort_by_key(|it| it.id);
        all
    }

    pub fn unfinished() -> Vec<Self> {
        Self::all().into_iter().filter(|it| !it.step.is_last()).collect()
    }

    pub(super) fn unfinished_of(shard: Shard) -> Option<Self> {
        Self::unfinished().into_iter().find(|it| it.shard == shard)
    }

    pub fn has_switched(&self) -> bool {
        matches!(self.step, Step::Opening | Step::Cleaning | Step::Done)
    }

    pub(super) fn record(&self) {
        spi::run(
            "INSERT INTO shardid.move_journal (id, shard, source, target, step, name) VALUES ($1, $2, $3, $4, $5, $6)",
            &[
                self.id.into(),
                self.shard.number().into(),
                self.source.as_str().into(),
                self.target.as_str().into(),
                self.step.name().into(),
                self.name.as_str().into(),
            ],
        );
    }

    pub(super) fn advance(&self, next: Step) {
        spi::run(
            "UPDATE shardid.move_journal SET step = $2, finished_at = CASE WHEN $3 THEN clock_timestamp() END WHERE id = $1",
            &[self.id.into(), next.name().into(), next.is_last().into()],
        );
    }

    /// Sets one of the journal's text columns.
    pub(super) fn note(&self, column: &str, value: Option<&str>) {
        let update = format!("UPDATE shardid.move_journal SET {column} = $2 WHERE id = $1");
        spi::run(&update, &[self.id.into(), value.into()]);
    }

    pub(super) fn report(&self, progress: &str) {
        pgrx::notice!(
            "shard {} from \"{}\" to \"{}\": {progress}",
            self.shard,
            self.source,
            self.target
        );
        self.note("progress", Some(progress));
    }

    pub(super) fn resume_command(&self) -> String {
        format!("CALL shardid.move_shard({}, {});", self.shard, quote_literal(&self.target))
    }

    pub(super) fn abort_command(&self) -> String {
        format!("CALL shardid.abort_move({});", self.shard)
    }

    /// The calls that end it.
    pub fn remedy(&self) -> String {
        let (resume, abort) = (self.resume_command(), self.abort_command());
        match self.step {
            Step::Aborting => abort,
            _ if self.has_switched() => resume,
            _ => format!("{resume} -- or: {abort}"),
        }
    }

    pub(super) fn obstructs(&self, action: &str) -> Error {
        let Self { shard, target, .. } = self;
        Error::new(
            WRONG_STATE,
            format!("cannot {action}: the move of shard {shard} to \"{target}\" is unfinished"),
        )
        .hint(format!("Run: {}", self.remedy()))
    }

    pub(super) fn refusal(&self, reason: &str) -> Error {
        Error::new(
            WRONG_STATE,
            format!("cannot move shard {} to \"{}\": {reason}", self.shard, self.target),
        )
    }

    /// A table beside the shard's own. When a row of it reaches the target, so has all that committed earlier.
    pub(super) fn sentinel(&self) -> String {
        format!("{}.{}", self.shard.schema_name(), self.name)
    }
}
