//! Steps `switching` and `opening`: changing the owner. Writers are turned away from the fence in
//! `switch` until `open`, so nothing here takes longer for a larger shard.

use std::time::{Duration, Instant};

use shardid_core::server::ServerName;
use shardid_core::state::{MoveStep, ShardState};
use shardid_pg::error::{Error, OrRaise, RETRY};
use shardid_pg::subtransaction::{
    attempt, attempt_catching_cancels, attempt_then, unless_cancelled,
};

use super::endpoints::{self, Endpoint};
use super::group::Group;
use super::objects::Contents;
use super::{fence, gate, lag, receipt, schema_copy, sequences, waits};
use crate::catalog::routers::SCHEMA;
use crate::catalog::{Router, map};
use crate::cluster::lock_retry::{self, LockTimeout};
use crate::cluster::rewind::transfer;
use crate::cluster::routers::partitions;
use crate::cluster::rpc::Connection;

pub fn switch(group: &Group) -> MoveStep {
    let has_switched = |outcome: &Result<bool, Error>| matches!(outcome, Ok(true));
    let outcome = attempt_then(
        || shardid_remote::scope(|| try_switch(group)),
        |outcome| {
            if !has_switched(outcome) {
                restore_source(group);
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
fn restore_source(group: &Group) {
    let lifted = attempt_catching_cancels(|| fence::lift(&endpoints::source(group), group));
    if let Err(error) = &lifted {
        pgrx::warning!(
            "{} may refuse writes until the move is resumed or aborted: {}",
            group.describe(),
            error.summary()
        );
    }
    _ = unless_cancelled(lifted);
}

fn try_switch(group: &Group) -> bool {
    let (source, target) = endpoints::both(group);
    fence::lift(&source, group);
    let routers = Router::in_service();
    require_no_long_router_user();
    receipt::outwait_older_snapshots(&target, group);
    let contents = Contents::read(&source, group);
    gate::require_all(group, &contents);
    let version = contents.catalog_version(&source);
    let script = schema_copy::read(group, &source, &target, &contents);
    receipt::require_fingerprint(&target, group, schema_copy::fingerprint(&script));
    let versions = version_statements(&source, group);
    if !lag::is_short(group, &source, &target) {
        return false;
    }
    sequences::outwait_readers(&target, group);
    waits::in_pause(&source, &target, || {
        // First the routers, so that their users wait rather than fail.
        redirect(group, &routers);
        if !routers.is_empty() {
            require_no_remote_transaction(&target);
        }
        fence::put_up(&source, group, &contents);
        // These are errors, because the routers must be put back.
        if !lag::catches_up(group, &source, &target) {
            Error::new(RETRY, "the target fell behind").raise();
        }
        if Contents::read(&source, group) != contents
            || contents.catalog_version(&source) != version
        {
            Error::new(RETRY, "the definitions may have changed").raise();
        }
        transfer::copy_spent_ranges(&group.shards(), &source, &target);
        // This commit also flushes the rows that replication wrote before it, which were committed asynchronously.
        let states = sequences::copy_statements(&source, group, &contents);
        target.run(&format!("{states} {versions} SELECT txid_current()"));
    });
    place(group, ShardState::Handover);
    true
}

/// The statements that tell the target which migrations the shards have had.
fn version_statements(source: &Endpoint, group: &Group) -> String {
    let query = "
        SELECT format('DELETE FROM shardid.shard_versions WHERE shard = %s;
                       INSERT INTO shardid.shard_versions (shard, version) VALUES (%1$s, %s);', shard, version)
        FROM shardid.local_versions WHERE shard = ANY ($1)";
    source.rows::<String>(query, &[group.shards()[..].into()]).concat()
}

fn place(group: &Group, state: ShardState) {
    for shard in group.shards() {
        map::place(shard, group.target(), state);
    }
}

fn wait_for_routers(blocker: Option<String>) -> ! {
    waits::blocked(blocker, &ServerName::LOCAL, "let go of the routers")
}

/// It is unlikely to end while we wait, so nobody is made to queue behind us.
fn require_no_long_router_user() {
    if let Some(user) =
        lock_retry::oldest_user(SCHEMA, waits::lock_timeout().0.max(Duration::from_secs(1)))
    {
        wait_for_routers(Some(user));
    }
}

fn redirect(group: &Group, routers: &[Router]) {
    let deadline = Instant::now() + waits::lock_timeout().0;
    let redirect = || {
        for router in routers {
            let left = deadline.saturating_duration_since(Instant::now());
            LockTimeout(left.max(Duration::from_millis(1))).limit(|| partitions::lock(router));
        }
        for (router, shard) in
            routers.iter().flat_map(|it| group.shards().into_iter().map(move |shard| (it, shard)))
        {
            waits::lock_timeout().limit(|| partitions::redirect(router, shard, group.target()));
        }
    };
    match attempt(redirect) {
        Err(error) if error.is_lock_conflict() => {
            wait_for_routers(lock_retry::oldest_user(SCHEMA, Duration::ZERO))
        }
        outcome => outcome.or_raise(),
    }
}

/// A rollback to a savepoint lets go of a router, but `postgres_fdw` keeps its snapshot on the
/// other server, and would read the shard through it. No other has one while we hold the routers.
fn require_no_remote_transaction(target: &Endpoint) {
    const OPEN: &str = "
        SELECT ARRAY(SELECT pid::bigint FROM pg_stat_activity
                     WHERE datname = current_database() AND backend_xmin IS NOT NULL AND state = 'idle in transaction'
                       AND (application_name = 'postgres_fdw' OR query LIKE 'ROLLBACK TO SAVEPOINT s%; RELEASE SAVEPOINT s%'))";
    if let Some(blocker) = target.oldest_of(OPEN, &[]) {
        waits::blocked(Some(blocker), &target.name, "give up a snapshot that a router has taken");
    }
}

/// Whether the target has opened though the journal has not switched, as when the coordinator
/// has failed over to a standby that lagged.
pub fn is_journal_behind(group: &Group) -> bool {
    let ask = || fence::is_owner(&Connection::separate(group.target()), group);
    !group.step().has_switched() && shardid_remote::try_scope(ask).unwrap_or(false)
}

/// Repeats the coordinator's part of a switch that it has forgotten.
pub fn follow_target(group: &Group) {
    pgrx::warning!(
        "{} has already switched to \"{}\": any later write to the source is only in the old copy",
        group.describe(),
        group.target()
    );
    let (source, routers) = (endpoints::source(group), Router::in_service());
    waits::in_place(group, || {
        redirect(group, &routers);
        if fence::is_owner(&source, group) {
            fence::put_up(&source, group, &Contents::read(&source, group));
        }
    });
    place(group, ShardState::Handover);
    group.advance(MoveStep::Opening);
}

pub fn open(group: &Group) -> MoveStep {
    fence::open(&endpoints::target(group), group);
    place(group, ShardState::Active);
    group.report("switched");
    MoveStep::Cleaning
}
