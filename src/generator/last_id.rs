//! The last ID that this connection minted.

use std::cell::Cell;

use shardid_pg::BackendLocal;

static LAST_ID: BackendLocal<Cell<Option<i64>>> = BackendLocal::new(Cell::new(None));

/// Every ID that is minted for a caller passes through here.
#[inline]
pub fn remember(id: i64) -> i64 {
    LAST_ID.set(Some(id));
    id
}

pub fn get() -> Option<i64> {
    LAST_ID.get()
}
