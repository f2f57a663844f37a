//! The last ID that this connection minted.

use std::cell::Cell;

use shardid_pg::BackendLocal;

use super::lastval;
use crate::pg::inserts::{self, Event};

static LAST_ID: BackendLocal<Cell<Option<i64>>> = BackendLocal::new(Cell::new(None));

/// Every ID that is minted for a caller passes through here.
#[inline]
pub fn remember(id: i64) -> i64 {
    LAST_ID.set(Some(id));
    lastval::note(id);
    id
}

pub fn get() -> Option<i64> {
    LAST_ID.get()
}

pub fn follow_statements() {
    inserts::listen(|event| match event {
        // A pooler is handing the connection to another client.
        Event::Discard => LAST_ID.set(None),
        event => lastval::follow(event),
    });
}
