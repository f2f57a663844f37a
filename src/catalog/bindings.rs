//! Which layout each sequence has minted in. Its tick means nothing in any other.
//!
//! A tick is never rolled back, so neither is this record of it. That also spares the second
//! user of a sequence from waiting for the first one's transaction.

use std::ffi::CStr;

use pgrx::datum::DatumWithOid;
use pgrx::pg_sys::Oid;
use shardid_core::layout::Layout;
use shardid_pg::error::{Error, WRONG_STATE};

use super::tables::table;
use crate::pg::privilege::{self, OnRollback};
use crate::pg::{invalidation, scan, sequence};

const BINDINGS: &CStr = c"sequence_layouts";

#[derive(PartialEq)]
pub struct Binding {
    name: String,
    /// The name is not enough: a definition can be rolled back, and the name given to another.
    definition: String,
}

impl Binding {
    pub fn new(name: &str, layout: Layout) -> Self {
        Self { name: name.into(), definition: layout.to_string() }
    }

    /// Says whether `sequence` is bound so already, and raises if it is bound otherwise.
    pub fn check(&self, sequence: Oid) -> bool {
        match all().into_iter().find(|(bound, _)| *bound == Some(sequence)) {
            Some((_, existing)) if existing != *self => self.refuse(sequence, &existing),
            found => found.is_some(),
        }
    }

    /// Binds `sequence`, which the caller has locked, unless it is bound so already.
    /// If `is_uncommitted`, a rollback that takes the sequence takes the row too.
    pub fn claim(&self, sequence: Oid, is_uncommitted: bool) {
        let table = table(BINDINGS);
        privilege::taking_turns(table, sequence, || {
            if self.check(sequence) {
                return;
            }
            if is_uncommitted {
                // So that we look again if only the row's subtransaction is rolled back.
                invalidation::announce(table);
            }
            let row: [DatumWithOid; 3] =
                [sequence.into(), self.name.as_str().into(), self.definition.as_str().into()];
            let on_rollback = if is_uncommitted { OnRollback::Discard } else { OnRollback::Keep };
            privilege::append(table, row, on_rollback);
        });
    }

    fn refuse(&self, sequence: Oid, existing: &Self) -> ! {
        let sequence = sequence::inspect(sequence).map(|(it, _)| it.name).unwrap_or_default();
        Error::new(
            WRONG_STATE,
            format!(
                "cannot mint in layout \"{}\": sequence {sequence} has been used with layout \"{}\"",
                self.name, existing.name
            ),
        )
        .detail(format!("It counts for {}.", existing.definition))
        .hint("Give each layout a sequence of its own: CREATE SEQUENCE ...;")
        .raise()
    }
}

/// Whether any sequence, even one since dropped, has minted in this layout.
pub fn any_to(layout: &str) -> bool {
    all().iter().any(|(_, binding)| binding.name == layout)
}

fn all() -> Vec<(Option<Oid>, Binding)> {
    scan::all(table(BINDINGS), |row| {
        let binding = Binding { name: row.text("layout"), definition: row.text("definition") };
        (row.nullable("sequence"), binding)
    })
}
