//! The shards that move together: the rows of the journal that share a name. They have one
//! source, one target and one subscription, and take each step at once.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::MoveStep;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi;

use crate::catalog::Move;
use crate::catalog::moves::NAME_PREFIX;

pub struct Group {
    /// Never empty.
    pub members: Vec<Move>,
}

impl Group {
    /// One that is not in the journal until it is recorded.
    pub fn new(shards: &[Shard], source: &ServerName, target: &ServerName) -> Self {
        // A slot's name must differ from those of the server's other databases too.
        let token = spi::text("SELECT left(gen_random_uuid()::text, 8)", &[]).expect("a UUID");
        let last_id = Move::all().last().map_or(0, |last| last.id);
        let member = |(shard, rank): (&Shard, i32)| Move {
            id: last_id.saturating_add(rank),
            shard: *shard,
            source: source.clone(),
            target: target.clone(),
            step: MoveStep::Preparing,
            name: format!("{NAME_PREFIX}{}_{token}", shards[0]),
            sync_slots: None,
            old_copy: None,
        };
        Self { members: shards.iter().zip(1..).map(member).collect() }
    }

    pub fn of(member: &Move) -> Self {
        let others = Move::all().into_iter().filter(|it| it.name == member.name);
        let mut members: Vec<Move> = others.filter(|it| it.id != member.id).collect();
        members.insert(members.partition_point(|it| it.id < member.id), member.clone());
        Self { members }
    }

    /// The member that stands for all, and whose schema has the move's own tables.
    pub fn first(&self) -> &Move {
        &self.members[0]
    }

    pub fn shards(&self) -> Vec<Shard> {
        self.members.iter().map(|it| it.shard).collect()
    }

    pub fn name(&self) -> &str {
        &self.first().name
    }

    pub fn source(&self) -> &ServerName {
        &self.first().source
    }

    pub fn target(&self) -> &ServerName {
        &self.first().target
    }

    pub fn step(&self) -> MoveStep {
        self.first().step
    }

    /// A table beside the shards' own. When a row of it reaches the target, so has all that committed earlier.
    pub fn sentinel(&self) -> String {
        format!("{}.{}", self.first().shard.schema_name(), self.name())
    }

    pub fn record(&self) {
        for member in &self.members {
            spi::run(
                "INSERT INTO shardid.move_journal (id, shard, source, target, step, name) VALUES ($1, $2, $3, $4, $5, $6)",
                &[
                    member.id.into(),
                    member.shard.number().into(),
                    member.source.as_str().into(),
                    member.target.as_str().into(),
                    member.step.name().into(),
                    member.name.as_str().into(),
                ],
            );
        }
    }

    pub fn advance(&self, next: MoveStep) {
        spi::run(
            "UPDATE shardid.move_journal SET step = $2, finished_at = CASE WHEN $3 THEN clock_timestamp() END WHERE name = $1",
            &[self.name().into(), next.name().into(), next.is_final().into()],
        );
    }

    pub fn set_sync_slots(&self, pattern: &str) {
        let update = "UPDATE shardid.move_journal SET sync_slots = $2 WHERE name = $1";
        spi::run(update, &[self.name().into(), pattern.into()]);
    }

    /// Tells the client, and `shardid.moves`.
    pub fn report(&self, progress: &str) {
        let (source, target) = (self.source(), self.target());
        pgrx::notice!("{} from \"{source}\" to \"{target}\": {progress}", self.describe());
        let update = "UPDATE shardid.move_journal SET progress = $2 WHERE name = $1";
        spi::run(update, &[self.name().into(), progress.into()]);
    }

    pub fn describe(&self) -> String {
        match self.members.len() - 1 {
            0 => format!("shard {}", self.first().shard),
            others => format!("shard {} and {others} more", self.first().shard),
        }
    }

    /// What an error that stops the move begins with.
    pub fn failure(&self) -> String {
        format!("cannot move {} to \"{}\"", self.describe(), self.target())
    }

    pub fn refusal(&self, reason: &str) -> Error {
        Error::new(WRONG_STATE, reason).about(&self.failure())
    }

    /// For a change that the copy cannot follow.
    pub fn spoilt(&self, reason: &str) -> Error {
        let abort = self.first().abort_command();
        self.refusal(reason).hint(format!("Abort the move, and begin it again: {abort}"))
    }

    pub fn mending_hint(&self) -> String {
        format!("Mend that, then run: {}", self.first().remedy())
    }
}
