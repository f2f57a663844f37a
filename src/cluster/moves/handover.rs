//! Changing the owner. Writers are turned away from the fence in `switch` until `open`, so
//! nothing here takes longer for a larger shard.

use super::likeness::Definitions;
use super::{Move, Step};
use crate::catalog::{ACTIVE, HANDOVER, LOCAL};
use crate::cluster::node::Node;
use crate::cluster::patience::{self, Wait};
use crate::cluster::routers::Router;
use crate::cluster::{link, shards};
use crate::error::{Error, RETRY};
use crate::pg::failure::{Failure, attempt};
use crate::spi::quote_literal;

pub fn switch(current: &Move) -> Step {
    let outcome = attempt(|| link::scope(|| try_switch(current)));
    if !matches!(outcome, Ok(true)) {
        // The journal has not passed the point of no return, so the source is still the owner.
        if let Err(failure) = attempt(|| current.lift_fence(&current.at_source())) {
            pgrx::warning!(
                "shard {} may refuse writes until the move is resumed or aborted: {}",
                current.shard,
                failure.summary()
            );
        }
    }
    match outcome {
        Ok(true) => Step::Opening,
        Err(failure) if !failure.is(RETRY) => failure.raise(),
        _ => Step::Switching,
    }
}

fn try_switch(current: &Move) -> bool {
    let (source, target) = (current.at_source(), current.at_target());
    current.lift_fence(&source);
    let definitions = current.require_alike(&source, &target);
    current.copy_rights(&source, &target);
    let (sequences, routers) = (current.relations(&source, 'S'), Router::in_service());
    if !current.is_close_behind(&source, &target) {
        return false;
    }
    patience::persist(&format!("shard {} and the routers", current.shard), |wait| {
        // First the routers, so that their users wait rather than fail.
        wait.limit(|| redirect(current, &routers));
        current.fence(&source, wait);
    });
    if !current.is_level(&source, &target) {
        // An error, because the routers must be put back.
        Error::new(RETRY, "the target fell behind").raise();
    }
    require_unchanged(current, &source, &definitions);
    carry_over(&sequences, &source, &target);
    shards::place(current.shard, &current.target, HANDOVER);
    true
}

fn redirect(current: &Move, routers: &[Router]) {
    for router in routers {
        router.lock();
        router.redirect(current.shard, &current.target);
    }
}

/// Whether the target has opened though the journal has not switched, as when the coordinator
/// has failed over to a standby that lagged.
pub fn is_journal_behind(current: &Move) -> bool {
    let ask = || link::scope(|| current.is_owned_by(&Node::connect(&current.target)));
    !current.has_switched() && attempt(ask).map_err(Failure::unless_cancelled).unwrap_or(false)
}

/// Repeats the coordinator's part of a switch that it has forgotten.
pub fn follow_target(current: &Move) {
    pgrx::warning!(
        "shard {} has already switched to \"{}\": any later write to the source is only in the old copy",
        current.shard,
        current.target
    );
    let (source, routers) = (current.at_source(), Router::in_service());
    patience::persist(&format!("shard {} and the routers", current.shard), |wait| {
        wait.limit(|| redirect(current, &routers));
        if current.is_owned_by(&source) {
            current.fence(&source, wait);
        }
    });
    shards::place(current.shard, &current.target, HANDOVER);
    current.advance(Step::Opening);
}

fn require_unchanged(current: &Move, source: &Node, before: &Definitions) {
    current.require_gates(source);
    if current.definitions(source) != *before {
        current
            .refusal("it was altered during the move")
            .hint(format!("Run: {}", current.remedy()))
            .raise();
    }
}

/// The generator is one of the sequences. This commit also flushes the rows that replication
/// wrote before it, which were committed asynchronously.
fn carry_over(sequences: &[String], source: &Node, target: &Node) {
    let read = |name: &String| {
        format!(
            "SELECT format('setval(%L, %s, %L)', {}, last_value, is_called) AS item FROM {name}",
            quote_literal(name)
        )
    };
    let calls = source.items(&sequences.iter().map(read).collect::<Vec<_>>().join(" UNION ALL "));
    target.value(&format!("ARRAY[{}]", calls.join(", ")));
}

pub fn open(current: &Move) -> Step {
    current.place_on(&current.at_target(), LOCAL, ACTIVE);
    shards::place(current.shard, &current.target, ACTIVE);
    current.report("switched");
    Step::Cleaning
}

impl Move {
    /// By the server's own map.
    pub(super) fn is_owned_by(&self, node: &Node) -> bool {
        node.holds(&format!(
            "SELECT server = '{LOCAL}' FROM shardid.shard_map WHERE shard = {}",
            self.shard
        ))
    }

    fn placement(&self, server: &str, state: &str) -> String {
        format!("SELECT shardid.node_place({}, {}, '{state}')", self.shard, quote_literal(server))
    }

    /// Writes the shard's row of a server's own map, unless it says so already.
    pub(super) fn place_on(&self, node: &Node, server: &str, state: &str) {
        node.value(&format!(
            "{} FROM shardid.shard_map WHERE shard = {} AND (server, state) <> ({}, '{state}')",
            self.placement(server, state),
            self.shard,
            quote_literal(server)
        ));
    }

    fn fence(&self, source: &Node, wait: Wait) {
        source.run(&format!("{}; {}", wait.setting(), self.placement(LOCAL, HANDOVER)));
    }

    pub(super) fn lift_fence(&self, source: &Node) {
        if self.is_owned_by(source) {
            self.place_on(source, LOCAL, ACTIVE);
        }
    }
}
