//! Giving `lastval()` the ID that an `INSERT` or `COPY` minted.
//!
//! That costs several mints, so it is done once, as the statement ends. By then its `serial`
//! columns and its triggers have called `nextval` too, and cannot displace the ID.

use std::cell::{Cell, RefCell};

use shardid_pg::BackendLocal;

use crate::pg::inserts::{self, Event, Kind, Level};
use crate::pg::{lastval, relation};
use crate::settings;

/// An inserting statement that has begun and not ended.
struct Running {
    kind: Kind,
    level: Level,
    /// What the statement around it had minted.
    outer: Option<i64>,
}

/// A `COPY` that loaded the library, and whose end no hook will report.
#[derive(Clone, Copy, PartialEq)]
enum UnseenCopy {
    /// Nothing has been minted yet.
    Unknown,
    /// The client sent it, so a boundary comes before anything can call `lastval()`.
    FromClient(Level),
    /// Its caller can evaluate `lastval()` with no boundary, so each ID is given at once.
    InFunction,
    None,
}

/// The last ID of the innermost inserting statement.
static MINTED: BackendLocal<Cell<Option<i64>>> = BackendLocal::new(Cell::new(None));
/// Never borrowed across a call into PostgreSQL.
static RUNNING: BackendLocal<RefCell<Vec<Running>>> = BackendLocal::new(RefCell::new(Vec::new()));
static UNSEEN_COPY: BackendLocal<Cell<UnseenCopy>> =
    BackendLocal::new(Cell::new(UnseenCopy::Unknown));

#[inline]
pub fn note(id: i64) {
    if !inserts::is_in_trigger() {
        MINTED.set(Some(id));
        if matches!(UNSEEN_COPY.get(), UnseenCopy::Unknown | UnseenCopy::InFunction) {
            look_for_unseen_copy(id);
        }
    }
}

#[cold]
fn look_for_unseen_copy(id: i64) {
    let is_seen = RUNNING.borrow().iter().any(|it| it.kind == Kind::Copy);
    if is_seen || !inserts::is_copying() {
        UNSEEN_COPY.set(UnseenCopy::None);
    } else if inserts::client_sent_copy() {
        UNSEEN_COPY.set(UnseenCopy::FromClient(inserts::level()));
    } else {
        UNSEEN_COPY.set(UnseenCopy::InFunction);
        publish(Some(id));
    }
}

pub fn follow(event: Event) {
    match event {
        Event::Begin(kind) => {
            let statement = Running { kind, level: inserts::level(), outer: MINTED.take() };
            RUNNING.borrow_mut().push(statement);
        }
        Event::End => {
            let outer = RUNNING.borrow_mut().pop().and_then(|it| it.outer);
            publish(MINTED.replace(outer));
        }
        Event::Boundary => {
            let is_awaited = matches!(UNSEEN_COPY.get(), UnseenCopy::FromClient(_));
            if is_awaited && !inserts::is_copying() && !inserts::is_in_trigger() {
                UNSEEN_COPY.set(UnseenCopy::None);
                publish(MINTED.take());
            }
        }
        Event::Abort(level) => {
            while let Some(failed) = RUNNING.borrow_mut().pop_if(|it| it.level >= level) {
                MINTED.set(failed.outer);
            }
            let has_failed =
                matches!(UNSEEN_COPY.get(), UnseenCopy::FromClient(own) if own >= level);
            // Otherwise a function that it calls has caught an error.
            if has_failed && !inserts::is_copying() {
                UNSEEN_COPY.set(UnseenCopy::None);
            }
        }
        Event::Discard => {}
    }
}

/// Release 0.1.0 has no helper, so this starts with `ALTER EXTENSION UPDATE`.
fn publish(id: Option<i64>) {
    let Some(id) = id.filter(|_| settings::sets_lastval()) else { return };
    if let Some(helper) = relation::find(c"shardid", c"lastval_seq") {
        lastval::set(helper, id);
    }
}
