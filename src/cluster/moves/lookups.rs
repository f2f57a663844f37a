//! Foreign keys from a moving shard to a table outside it, of which each server has its own.
//!
//! Replication checks no foreign key. That is safe inside the shard, which is the source's row for
//! row, but the target's lookup table may lack a row that the source's has.

use super::endpoints::Endpoint;
use super::objects::Contents;
use super::waits::{self, Excludes};

/// The triggers that check those keys, and whether each fires for replication.
fn triggers(target: &Endpoint, contents: &Contents) -> Vec<(String, String, bool)> {
    target.rows(
        "SELECT tgrelid::regclass::text, quote_ident(tgname), tgenabled = 'A'
         FROM pg_trigger JOIN pg_constraint c ON c.oid = tgconstraint JOIN pg_class t ON t.oid = tgrelid
         WHERE tgrelid = ANY ($2::oid[]) AND relkind = 'r' AND contype = 'f' AND confrelid <> ALL ($2::oid[])",
        &contents.parameters(),
    )
}

/// From now on, a row that would be an orphan stops replication, and so the move.
pub fn check_replicated_rows(target: &Endpoint, contents: &Contents) {
    for (table, trigger, _) in triggers(target, contents) {
        target.run(&format!("ALTER TABLE ONLY {table} ENABLE ALWAYS TRIGGER {trigger}"));
    }
}

pub fn check_as_usual(target: &Endpoint, contents: &Contents) {
    for (table, trigger, _) in triggers(target, contents).iter().filter(|it| it.2) {
        let alter = format!("ALTER TABLE ONLY {table} ENABLE TRIGGER {trigger}");
        waits::run_locking(target, &contents.oids(), Excludes::Writers, &alter);
    }
}
