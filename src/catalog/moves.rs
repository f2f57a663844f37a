//! The coordinator's journal of moves.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::MoveStep;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi::{self, quote_literal};

use super::tables::table;
use crate::pg::scan;

pub const NAME_PREFIX: &str = "shardid_move_";

pub struct Move {
    pub id: i32,
    pub shard: Shard,
    pub source: ServerName,
    pub target: ServerName,
    pub step: MoveStep,
    /// Of its publication, subscription, slot and sentinel table. It needs no quotes.
    pub name: String,
    /// A `LIKE` pattern for the slots with which the target copies tables.
    pub sync_slots: Option<String>,
    pub old_copy: Option<String>,
}

impl Move {
    /// One that is not in the journal until it is recorded.
    pub fn new(shard: Shard, source: ServerName, target: ServerName) -> Self {
        // A slot's name must differ from those of the server's other databases too.
        let token = spi::text("SELECT left(gen_random_uuid()::text, 8)", &[]).expect("a UUID");
        Self {
            id: Self::all().last().map_or(1, |last| last.id.saturating_add(1)),
            shard,
            source,
            target,
            step: MoveStep::Preparing,
            name: format!("{NAME_PREFIX}{shard}_{token}"),
            sync_slots: None,
            old_copy: None,
        }
    }

    /// Oldest first.
    pub fn all() -> Vec<Self> {
        let plain_name = |name: &str| {
            let is_plain = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'_';
            (name.starts_with(NAME_PREFIX) && name.bytes().all(is_plain)).then(|| name.to_owned())
        };
        let mut all = scan::all(table(c"move_journal"), |row| Self {
            id: row.get("id"),
            shard: row.shard("shard"),
            source: ServerName::new(row.text("source")),
            target: ServerName::new(row.text("target")),
            step: row.parsed("step", MoveStep::parse),
            name: row.parsed("name", plain_name),
            sync_slots: row.nullable_text("sync_slots"),
            old_copy: row.nullable_text("old_copy"),
        });
        all.sort_by_key(|it| it.id);
        all
    }

    pub fn unfinished() -> Vec<Self> {
        Self::all().into_iter().filter(|it| !it.step.is_final()).collect()
    }

    pub fn unfinished_of(shard: Shard) -> Option<Self> {
        Self::unfinished().into_iter().find(|it| it.shard == shard)
    }

    pub fn require_none_unfinished(action: &str) {
        if let Some(known) = Self::unfinished().first() {
            known.obstructs(action).raise();
        }
    }

    pub fn record(&self) {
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

    pub fn advance(&self, next: MoveStep) {
        spi::run(
            "UPDATE shardid.move_journal SET step = $2, finished_at = CASE WHEN $3 THEN clock_timestamp() END WHERE id = $1",
            &[self.id.into(), next.name().into(), next.is_final().into()],
        );
    }

    pub fn set_sync_slots(&self, pattern: &str) {
        let update = "UPDATE shardid.move_journal SET sync_slots = $2 WHERE id = $1";
        spi::run(update, &[self.id.into(), pattern.into()]);
    }

    pub fn set_old_copy(&self, schema: Option<&str>) {
        let update = "UPDATE shardid.move_journal SET old_copy = $2 WHERE id = $1";
        spi::run(update, &[self.id.into(), schema.into()]);
    }

    /// Tells the client, and `shardid.moves`.
    pub fn report(&self, progress: &str) {
        let Self { shard, source, target, .. } = self;
        pgrx::notice!("shard {shard} from \"{source}\" to \"{target}\": {progress}");
        let update = "UPDATE shardid.move_journal SET progress = $2 WHERE id = $1";
        spi::run(update, &[self.id.into(), progress.into()]);
    }

    pub fn resume_command(&self) -> String {
        format!("CALL shardid.move_shard({}, {});", self.shard, quote_literal(&self.target))
    }

    pub fn abort_command(&self) -> String {
        format!("CALL shardid.abort_move({});", self.shard)
    }

    /// The calls that end it.
    pub fn remedy(&self) -> String {
        let (resume, abort) = (self.resume_command(), self.abort_command());
        match self.step {
            MoveStep::Aborting => abort,
            step if step.has_switched() => resume,
            _ => format!("{resume} -- or: {abort}"),
        }
    }

    pub fn obstructs(&self, action: &str) -> Error {
        let Self { shard, target, .. } = self;
        Error::new(
            WRONG_STATE,
            format!("cannot {action}: the move of shard {shard} to \"{target}\" is unfinished"),
        )
        .hint(format!("Run: {}", self.remedy()))
    }

    pub fn refusal(&self, reason: &str) -> Error {
        Error::new(
            WRONG_STATE,
            format!("cannot move shard {} to \"{}\": {reason}", self.shard, self.target),
        )
    }

    /// A table beside the shard's own. When a row of it reaches the target, so has all that committed earlier.
    pub fn sentinel(&self) -> String {
        format!("{}.{}", self.shard.schema_name(), self.name)
    }
}
