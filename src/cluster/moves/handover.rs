//! Steps `switching` and `opening`: changing the owner. Writers are turned away from the fence in
//! `switch` until `open`, so nothing here takes longer for a larger shard.

use shardid_core::state::{MoveStep, ShardState};
use shardid_pg::error::{Error, RETRY};
use shardid_pg::spi::quote_literal;
use shardid_pg::subtransaction::{attempt_catching_cancels, attempt_then, unless_cancelled};

use super::objects::{self, Kind};
use super::schema_copy::{self, Definitions};
use super::{endpoints, fence, gate, lag};
use crate::catalog::{Move, Router, map};
use crate::cluster::lock_retry;
use crate::cluster::rewind::transfer;
use crate::cluster::routers::partitions;
use crate::cluster::rpc::Connection;

pub fn switch(current: &Move) -> MoveStep {
    let has_switched = |outcome: &Result<bool, Error>| matches!(outcome, Ok(true));
    let outcome = attempt_then(
        || shardid_remote::scope(|| try_switch(current)),
        |outcome| {
            if !has_switched(outcome) {
                restore_source(current);
            }
        },
    );
    match outcome {
        Ok(true) => MoveStep::Opening,
        Err(error) if !error.is(RETRY) => error.raise(),
        _ => MoveStep::Switching,
    }
}

/// The journal has not passed the point of no return, so the source is still the owner.
fn restore_source(current: &Move) {
    let lifted =
        attempt_catching_cancels(|| fence::lift(&endpoints::source(current), current.shard));
    if let Err(error) = &lifted {
        pgrx::warning!(
            "shard {} may refuse writes until the move is resumed or aborted: {}",
            current.shard,
            error.summary()
        );
    }
    _ = unless_cancelled(lifted);
}

fn try_switch(current: &Move) -> bool {
    let (source, target) = (endpoints::source(current), endpoints::target(current));
    fence::lift(&source, current.shard);
    let definitions = schema_copy::require_alike(current, &source, &target);
    schema_copy::copy_rights(current, &source, &target);
    let (sequences, routers) =
        (objects::names_of(Kind::Sequence, &source, current), Router::in_service());
    if !lag::is_short(current, &source, &target) {
        return false;
    }
    lock_retry::retry(&format!("shard {} and the routers", current.shard), |timeout| {
        // First the routers, so that their users wait rather than fail.
        timeout.limit(|| redirect(current, &routers));
        fence::put_up(&source, current.shard, timeout);
    });
    if !lag::catches_up(current, &source, &target) {
        // An error, because the routers must be put back.
        Error::new(RETRY, "the target fell behind").raise();
    }
    require_unchanged(current, &source, &definitions);
    transfer::copy_spent_ranges(current.shard, &source, &target);
    copy_sequences(&sequences, &source, &target);
    map::place(current.shard, &current.target, ShardState::Handover);
    true
}

fn redirect(current: &Move, routers: &[Router]) {
    for router in routers {
        partitions::lock(router);
        partitions::redirect(router, current.shard, &current.target);
    }
}

/// Whether the target has opened though the journal has not switched, as when the coordinator
/// has failed over to a standby that lagged.
pub fn is_journal_behind(current: &Move) -> bool {
    let ask = || fence::is_owner(&Connection::separate(&current.target), current.shard);
    !current.step.has_switched() && shardid_remote::try_scope(ask).unwrap_or(false)
}

/// Repeats the coordinator's part of a switch that it has forgotten.
pub fn follow_target(current: &Move) {
    pgrx::warning!(
        "shard {} has already switched to \"{}\": any later write to the source is only in the old copy",
        current.shard,
        current.target
    );
    let (source, routers) = (endpoints::source(current), Router::in_service());
    lock_retry::retry(&format!("shard {} and the routers", current.shard), |timeout| {
        timeout.limit(|| redirect(current, &routers));
        if fence::is_owner(&source, current.shard) {
            fence::put_up(&source, current.shard, timeout);
        }
    });
    map::place(current.shard, &current.target, ShardState::Handover);
    current.advance(MoveStep::Opening);
}

fn require_unchanged(current: &Move, source: &Connection, before: &Definitions) {
    gate::require_all(source, current);
    if schema_copy::definitions(source, current) != *before {
        current
            .refusal("it was altered during the move")
            .hint(format!("Run: {}", current.remedy()))
            .raise();
    }
}

/// The generator is one of them. This commit also flushes the rows that replication
/// wrote before it, which were committed asynchronously.
fn copy_sequences(sequences: &[String], source: &Connection, target: &Connection) {
    let read = |name: &String| {
        format!("SELECT {}, last_value, is_called FROM {name}", quote_literal(name))
    };
    let states =
        source.rows(&sequences.iter().map(read).collect::<Vec<_>>().join(" UNION ALL "), &[]);
    let set = |(name, value, is_called): (String, i64, bool)| {
        format!("setval({}, {value}, {is_called})", quote_literal(name))
    };
    target.run(&format!(
        "SELECT ARRAY[{}]",
        states.into_iter().map(set).collect::<Vec<_>>().join(", ")
    ));
}

pub fn open(current: &Move) -> MoveStep {
    fence::open(&endpoints::target(current), current.shard);
    map::place(current.shard, &current.target, ShardState::Active);
    current.report("switched");
    MoveStep::Cleaning
}
