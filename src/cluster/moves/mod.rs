//! Moving a shard through logical replication.
//!
//! The journal names the next step, and each step can be repeated. The commit that takes the
//! journal from `Switching` to `Opening` is the point of no return: before it only the source
//! may accept writes, and after it only the target.

pub mod arrival;
mod checks;
mod ends;
pub mod gate;
mod handover;
mod journal;
mod likeness;
pub mod old_copies;
mod replication;
mod teardown;
mod verification;

use shardid_core::id::Shard;

pub use self::journal::{Move, NAME_PREFIX, Step};
use super::foreign::{self, Login};
use super::{link, migrations, routers, servers};
use crate::catalog::{LOCAL, Placement};
use crate::error::{Error, WRONG_STATE};
use crate::pg::failure::attempt;

/// Checks and records a move, or finds the one to resume. `None` if the shard is already there.
pub fn begin(shard: Shard, target: &str) -> Option<i32> {
    let action = format!("move shard {shard} to \"{target}\"");
    if let Some(known) = Move::unfinished_of(shard) {
        if known.target != target || known.step == Step::Aborting {
            known.obstructs(&action).raise();
        }
        if handover::is_journal_behind(&known) {
            handover::follow_target(&known);
        } else if known.step == Step::Switching {
            // Since it was verified, the target may have failed over to a standby that lacked some rows.
            known.advance(Step::Verifying);
        }
        return Some(known.id);
    }
    let source = servers::owner_of(shard);
    if Placement::of(shard).is_some_and(|row| !row.is_active()) {
        Error::new(WRONG_STATE, format!("cannot {action}: it is not created yet"))
            .hint("Run shardid.create_shards again.")
            .raise();
    }
    if source == target {
        pgrx::notice!("shard {shard} is already on server \"{target}\"");
        return None;
    }
    migrations::require_none_unfinished(&action);
    routers::require_none_unfinished(&action);
    if source == LOCAL || target == LOCAL || !routers::Router::all().is_empty() {
        foreign::provide_loopback(&Login::UNCHANGED);
    }
    let new = Move::new(shard, source, target.into());
    checks::require_movable(&new);
    new.record();
    Some(new.id)
}

pub fn begin_abort(shard: Shard) -> Option<i32> {
    let Some(known) = Move::unfinished_of(shard) else {
        pgrx::notice!("shard {shard} is not being moved");
        return None;
    };
    if known.has_switched() || handover::is_journal_behind(&known) {
        Error::new(
            WRONG_STATE,
            format!(
                "cannot abort the move of shard {shard}: server \"{}\" already owns it",
                known.target
            ),
        )
        .hint(format!("Finish the move: {}", known.resume_command()))
        .raise();
    }
    known.advance(Step::Aborting);
    Some(known.id)
}

/// Takes the next step, and says whether more remain.
pub fn step(id: i32, is_aborting: bool) -> bool {
    let Some(current) = Move::all().into_iter().find(|it| it.id == id) else { return false };
    match current.step {
        Step::Aborting | Step::Aborted if !is_aborting => {
            Error::new(WRONG_STATE, format!("the move of shard {} was aborted", current.shard))
                .raise()
        }
        Step::Done | Step::Aborted => return false,
        _ => {}
    }
    let next = link::scope(|| take_step(&current));
    let is_stuck = next == current.step
        && replication::has_lost_a_slot(&current, &current.at_source(), &current.at_target());
    current.advance(if is_stuck { Step::Restarting } else { next });
    true
}

fn take_step(current: &Move) -> Step {
    match current.step {
        Step::Done | Step::Aborted => current.step,
        Step::Preparing => replication::prepare(current),
        Step::Copying => replication::copy(current),
        Step::Verifying => verification::verify(current),
        Step::Switching => handover::switch(current),
        Step::Opening => handover::open(current),
        Step::Cleaning => teardown::clean(current),
        Step::Restarting => teardown::restart(current),
        Step::Aborting => teardown::abort(current),
    }
}

pub fn require_none_unfinished(action: &str) {
    if let Some(known) = Move::unfinished().first() {
        known.obstructs(action).raise();
    }
}

/// For a server that is being removed, perhaps because it is lost: ends the moves that only
/// have to tidy up there.
pub fn forsake(server: &str) {
    for known in Move::unfinished().iter().filter(|it| it.source == server || it.target == server) {
        let without_server = match known.step {
            Step::Cleaning => teardown::clean_without_source,
            Step::Aborting => teardown::abort_without_target,
            _ => known.obstructs(&format!("remove server \"{server}\"")).raise(),
        };
        known.advance(attempt(|| link::scope(|| take_step(known))).unwrap_or_else(|failure| {
            failure.unless_cancelled();
            let last = without_server(known);
            pgrx::warning!(
                "server \"{server}\" may still have a slot or a subscription named {}",
                known.name
            );
            last
        }));
    }
    old_copies::forget_on(server);
}
