//! Where a spent range begins. Too high a beginning would let an ID be issued twice.

use std::ops::RangeInclusive;

use shardid_core::id::{self, Shard};
use shardid_pg::error::{Error, NOT_PERMITTED, OrRaise, WRONG_STATE};

use super::refusal;
use crate::catalog::Config;
use crate::catalog::spent::SpentRange;
use crate::future_ids::Column;
use crate::time;

/// `given` if the tables agree with it, or else their lowest ID of `future`.
pub fn choose(shard: Shard, given: Option<i64>, future: &RangeInclusive<i64>) -> i64 {
    if let Some(given) = given {
        require_within(shard, given, future);
    }
    match (given, lowest_stored(shard, future, given.is_some())) {
        (Some(given), Some((stored, column))) if stored < given => {
            refusal(shard, &format!("{column} holds future ID {stored}, which is below {given}"))
                .detail("It would be issued again.")
                .hint(format!("If the shard minted none lower, run: SELECT shardid.rewind({shard}, {stored});"))
                .raise()
        }
        (Some(first), _) | (None, Some((first, _))) => first,
        (None, None) => Error::new(
            WRONG_STATE,
            format!("cannot rewind shard {shard}: no column holds one of its future IDs"),
        )
        .detail(format!("Its last ID is {}.", describe(*future.end())))
        .hint(format!(
            "Give the first ID that it minted while the clock was ahead, or a lower one: SELECT shardid.rewind({shard}, make_id(time, {shard}, 0));"
        ))
        .raise(),
    }
}

fn require_within(shard: Shard, given: i64, future: &RangeInclusive<i64>) {
    let (problem, bound) = if given < *future.start() {
        ("is not in the future", format!("Future IDs begin at {}.", describe(*future.start())))
    } else if given > *future.end() {
        ("is above its last ID", format!("Its last ID is {}.", describe(*future.end())))
    } else {
        return;
    };
    refusal(shard, &format!("ID {} {problem}", describe(given)))
        .detail(bound)
        .hint("Give the first ID that it minted while the clock was ahead.")
        .raise()
}

/// With the column that holds it.
fn lowest_stored(
    shard: Shard,
    future: &RangeInclusive<i64>,
    may_skip: bool,
) -> Option<(i64, String)> {
    let mut spent = SpentRange::all();
    spent.retain(|range| range.shard == shard);
    let (readable, hidden): (Vec<_>, Vec<_>) =
        Column::all(Some(shard)).into_iter().partition(|column| column.is_readable);
    if let Some(column) = hidden.first() {
        let error = Error::new(
            NOT_PERMITTED,
            format!("cannot search {} for future IDs", column.describe()),
        )
        .detail("Privileges or row security hide some of its rows from this role or from the table's owner.");
        if may_skip {
            error.warn();
        } else {
            error.hint("Rewind as a role that may read them, or give first_future_id.").raise();
        }
    }
    let lowest_in = |column: &Column| {
        Some((column.lowest(future, Some(shard), &spent).or_raise()?, column.describe()))
    };
    readable.iter().filter_map(lowest_in).min()
}

fn describe(id: i64) -> String {
    format!("{id} ({})", time::describe(Config::cached().epoch_ms + id::milliseconds(id)))
}
