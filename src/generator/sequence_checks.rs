//! Which sequences are safe to mint from: those that nothing rewinds by accident.

use shardid_pg::error::{Error, WRONG_STATE};

use crate::pg::sequence::Definition;

pub struct Flaw {
    pub problem: String,
    pub remedy: String,
}

/// Every reason why the sequence cannot hold ticks up to `max_tick`.
pub fn flaws(sequence: &Definition, max_tick: i64) -> Vec<Flaw> {
    let Definition { name, increment, max_value, .. } = sequence;
    [
        (
            !sequence.is_permanent,
            "is unlogged or temporary, so a crash would reset it".into(),
            "SET LOGGED".into(),
        ),
        (*increment != 1, format!("has increment {increment}"), "INCREMENT BY 1".into()),
        (sequence.cycles, "cycles".into(), "NO CYCLE".into()),
        (
            sequence.is_owned_by_column,
            "is owned by a column, so TRUNCATE could restart it".into(),
            "OWNED BY NONE".into(),
        ),
        (
            *max_value < max_tick,
            format!("ends at {max_value}"),
            format!("AS bigint MAXVALUE {max_tick}"),
        ),
    ]
    .into_iter()
    .filter(|(applies, ..)| *applies)
    .map(|(_, problem, change): (bool, String, String)| Flaw {
        problem: format!("sequence {name} {problem}"),
        remedy: format!("ALTER SEQUENCE {name} {change};"),
    })
    .collect()
}

/// Raises unless `generator` can mint from this sequence now.
pub fn require(sequence: Option<&Definition>, max_tick: i64, generator: &str) {
    let refuse =
        |problem: &str| Error::new(WRONG_STATE, format!("cannot mint for {generator}: {problem}"));
    let Some(sequence) = sequence else {
        refuse("the relation that should hold its state is not a sequence").raise();
    };
    if let Some(flaw) = flaws(sequence, max_tick).first() {
        refuse(&flaw.problem).hint(format!("Run: {}", flaw.remedy)).raise();
    }
    if sequence.is_rewritten && !super::new_epoch::has_renewed(sequence) {
        refuse(&format!("sequence {} was altered in this transaction", sequence.name))
            .detail("A rollback would forget the IDs minted since.")
            .hint("Commit first, then mint.")
            .raise();
    }
}
