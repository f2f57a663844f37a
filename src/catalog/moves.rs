//! The coordinator's journal of moves, which has a row for each shard.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::MoveStep;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi::{self, quote_literal};

use super::tables::table;
use crate::pg::scan;

pub const NAME_PREFIX: &str = "shardid_move_";

#[derive(Clone)]
pub struct Move {
    pub id: i32,
    pub shard: Shard,
    pub source: ServerName,
    pub target: ServerName,
    pub step: MoveStep,
    /// Of its group's publication, subscription, slot and sentinel table. It needs no quotes.
    pub name: String,
    /// A `LIKE` pattern for the slots with which the target copies tables.
    pub sync_slots: Option<String>,
    pub old_copy: Option<String>,
}

impl Move {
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

    pub fn set_old_copy(&self, schema: Option<&str>) {
        let update = "UPDATE shardid.move_journal SET old_copy = $2 WHERE id = $1";
        spi::run(update, &[self.id.into(), schema.into()]);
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
}
