//! Moving a shard through logical replication.
//!
//! The target builds an empty copy of the shard and subscribes to the source's tables. Once it has
//! caught up and its rows are verified, the source stops taking writes, the target gets the last
//! of them, and the map changes.
//!
//! The journal names the next step, and each step can be repeated. The commit that takes the
//! journal from `Switching` to `Opening` is the point of no return: before it only the source
//! may accept writes, and after it only the target.

mod endpoints;
mod fence;
pub mod gate;
mod handover;
mod lag;
mod objects;
pub mod old_copies;
mod preflight;
mod replication;
mod schema_copy;
mod subscription;
pub mod target;
mod teardown;
mod verification;

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::MoveStep;
use shardid_pg::error::{Error, WRONG_STATE};

use super::migrations;
use super::rpc::foreign::{self, Login};
use crate::catalog::{Move, Placement, Router};

/// Checks and records a move, or finds the one to resume. `None` if the shard is already there.
pub fn begin(shard: Shard, target: &ServerName) -> Option<i32> {
    let action = format!("move shard {shard} to \"{target}\"");
    if let Some(known) = Move::unfinished_of(shard) {
        if known.target != *target || known.step == MoveStep::Aborting {
            known.obstructs(&action).raise();
        }
        if handover::is_journal_behind(&known) {
            handover::follow_target(&known);
        } else if known.step == MoveStep::Switching {
            // Since it was verified, the target may have failed over to a standby that lacked some rows.
            known.advance(MoveStep::Verifying);
        }
        return Some(known.id);
    }
    let placement = Placement::require(shard);
    if !placement.is_active() {
        Error::new(WRONG_STATE, format!("cannot {action}: it is not created yet"))
            .hint("Run shardid.create_shards again.")
            .raise();
    }
    if placement.server == *target {
        pgrx::notice!("shard {shard} is already on server \"{target}\"");
        return None;
    }
    migrations::require_none_unfinished(&action);
    Router::require_none_unfinished(&action);
    if placement.is_local() || target.is_local() || !Router::all().is_empty() {
        foreign::provide_loopback(&Login::UNCHANGED);
    }
    let new = Move::new(shard, placement.server, target.clone());
    preflight::require_movable(&new);
    new.record();
    Some(new.id)
}

pub fn begin_abort(shard: Shard) -> Option<i32> {
    let Some(known) = Move::unfinished_of(shard) else {
        pgrx::notice!("shard {shard} is not being moved");
        return None;
    };
    if known.step.has_switched() || handover::is_journal_behind(&known) {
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
    known.advance(MoveStep::Aborting);
    Some(known.id)
}

/// Takes the next step, and says whether more remain.
pub fn step(id: i32, is_aborting: bool) -> bool {
    let Some(current) = Move::all().into_iter().find(|it| it.id == id) else { return false };
    match current.step {
        MoveStep::Aborting | MoveStep::Aborted if !is_aborting => {
            Error::new(WRONG_STATE, format!("the move of shard {} was aborted", current.shard))
                .raise()
        }
        step if step.is_final() => return false,
        _ => {}
    }
    let next = shardid_remote::scope(|| take_step(&current));
    let is_stuck = next == current.step
        && lag::has_lost_a_slot(
            &current,
            &endpoints::source(&current),
            &endpoints::target(&current),
        );
    current.advance(if is_stuck { MoveStep::Restarting } else { next });
    true
}

fn take_step(current: &Move) -> MoveStep {
    match current.step {
        MoveStep::Done | MoveStep::Aborted => current.step,
        MoveStep::Preparing => replication::prepare(current),
        MoveStep::Copying => replication::copy(current),
        MoveStep::Verifying => verification::verify(current),
        MoveStep::Switching => handover::switch(current),
        MoveStep::Opening => handover::open(current),
        MoveStep::Cleaning => teardown::clean(current),
        MoveStep::Restarting => teardown::restart(current),
        MoveStep::Aborting => teardown::abort(current),
    }
}

/// For a server that is being removed, perhaps because it is lost: ends the moves that only
/// have to tidy up there.
pub fn finish_without(server: &ServerName) {
    for known in Move::unfinished().iter().filter(|it| it.source == *server || it.target == *server)
    {
        let without_server = match known.step {
            MoveStep::Cleaning => teardown::clean_without_source,
            MoveStep::Aborting => teardown::abort_without_target,
            _ => known.obstructs(&format!("remove server \"{server}\"")).raise(),
        };
        known.advance(shardid_remote::try_scope(|| take_step(known)).unwrap_or_else(|_| {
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
