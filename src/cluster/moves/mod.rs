//! Moving shards through logical replication, a group at a time.
//!
//! The target gets the shards' tables as `pg_dump` finds them, and subscribes to the source's.
//! Once it has their rows it builds the indexes and constraints. When it has caught up and its
//! rows are verified, the source stops taking writes, the target gets the last of them, and the
//! map changes.
//!
//! The journal names the next step, and each step can be repeated. The commit that takes the
//! journal from `Switching` to `Opening` is the point of no return: before it only the source
//! may accept writes, and after it only the target.

pub mod dump;
mod endpoints;
mod failures;
mod fence;
pub mod gate;
mod group;
pub mod grouping;
mod handover;
mod lag;
mod lookups;
mod objects;
pub mod old_copies;
mod preflight;
mod receipt;
mod replication;
mod requirements;
mod schema_copy;
mod sequences;
mod subscription;
pub mod target;
mod teardown;
mod verification;
mod waits;

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::MoveStep;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::wait;

use self::group::Group;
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
        resume(&Group::of(&known));
        return Some(known.id);
    }
    let source = Placement::require(shard).server;
    if source == *target && Placement::require(shard).is_active() {
        pgrx::notice!("shard {shard} is already on server \"{target}\"");
        return None;
    }
    Some(begin_group(&[shard], &source, target))
}

/// Checks and records the move of as many of the first shards as go well together.
pub fn begin_group(shards: &[Shard], source: &ServerName, target: &ServerName) -> i32 {
    let action = format!("move shard {} to \"{target}\"", shards[0]);
    if let Some(shard) = shards.iter().find(|shard| !Placement::require(**shard).is_active()) {
        Error::new(WRONG_STATE, format!("cannot move shard {shard}: it is not created yet"))
            .hint("Run shardid.create_shards again.")
            .raise();
    }
    migrations::require_none_unfinished(&action);
    Router::require_none_unfinished(&action);
    if source.is_local() || target.is_local() || !Router::all().is_empty() {
        foreign::provide_loopback(&Login::UNCHANGED);
    }
    let group = Group::new(grouping::first_group(shards, source), source, target);
    preflight::require_movable(&group);
    group.record();
    group.first().id
}

fn resume(group: &Group) {
    if handover::is_journal_behind(group) {
        return handover::follow_target(group);
    }
    if group.step().has_switched() {
        return;
    }
    let (source, target) = endpoints::both(group);
    requirements::require_fit(group, &source, &target);
    if objects::has_sentinel(&target, group) && !receipt::exists(&target, group) {
        // Release 0.1.0 built that copy, from the migrations.
        group.advance(MoveStep::Restarting);
    } else if group.step() == MoveStep::Switching {
        // Since it was verified, the target may have failed over to a standby that lacked some rows.
        group.advance(MoveStep::Verifying);
    }
}

/// Turns back the whole group of this shard.
pub fn begin_abort(shard: Shard) -> Option<i32> {
    let Some(known) = Move::unfinished_of(shard) else {
        pgrx::notice!("shard {shard} is not being moved");
        return None;
    };
    let group = Group::of(&known);
    if known.step.has_switched() || handover::is_journal_behind(&group) {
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
    group.advance(MoveStep::Aborting);
    Some(known.id)
}

/// Takes the next step of a shard's group, and says whether more remain.
pub fn step(id: i32, is_aborting: bool) -> bool {
    let Some(member) = Move::all().into_iter().find(|it| it.id == id) else { return false };
    let group = Group::of(&member);
    match group.step() {
        MoveStep::Aborting | MoveStep::Aborted if !is_aborting => {
            Error::new(WRONG_STATE, format!("the move of shard {} was aborted", member.shard))
                .raise()
        }
        step if step.is_final() => return false,
        _ => {}
    }
    match shardid_remote::try_scope(|| take_step(&group)) {
        Ok(next) if next == group.step() && has_lost_a_slot(&group) => {
            group.advance(MoveStep::Restarting);
        }
        Ok(next) => group.advance(next),
        // The step ends, so that everyone can see what it waits for, and an abort gets its turn.
        Err(error) if error.is_lock_conflict() => {
            group.report(&error.summary());
            wait::sleep(waits::BETWEEN_TRIES);
        }
        Err(error) => error.raise(),
    }
    true
}

fn has_lost_a_slot(group: &Group) -> bool {
    group.step().replicates() && {
        let (source, target) = endpoints::both(group);
        failures::has_lost_a_slot(group, &source, &target)
    }
}

fn take_step(group: &Group) -> MoveStep {
    match group.step() {
        MoveStep::Done | MoveStep::Aborted => group.step(),
        MoveStep::Preparing => replication::prepare(group),
        MoveStep::Copying => replication::copy(group),
        MoveStep::Building => replication::build(group),
        MoveStep::Verifying => verification::verify(group),
        MoveStep::Switching => handover::switch(group),
        MoveStep::Opening => handover::open(group),
        MoveStep::Cleaning => teardown::clean(group),
        MoveStep::Restarting => teardown::restart(group),
        MoveStep::Aborting => teardown::abort(group),
    }
}

/// For a server that is being removed, perhaps because it is lost: ends the moves that only
/// have to tidy up there.
pub fn finish_without(server: &ServerName) {
    let involves_it = |it: &Move| it.source == *server || it.target == *server;
    while let Some(known) = Move::unfinished().into_iter().find(involves_it) {
        let without_server = match known.step {
            MoveStep::Cleaning => teardown::clean_without_source,
            MoveStep::Aborting => teardown::abort_without_target,
            _ => known.obstructs(&format!("remove server \"{server}\"")).raise(),
        };
        let group = Group::of(&known);
        group.advance(shardid_remote::try_scope(|| take_step(&group)).unwrap_or_else(|_| {
            let last = waits::in_place(&group, || shardid_remote::scope(|| without_server(&group)));
            pgrx::warning!(
                "server \"{server}\" may still have a slot or a subscription named {}",
                known.name
            );
            last
        }));
    }
    old_copies::forget_on(server);
}
