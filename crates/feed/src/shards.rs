//! Running a statement on a shard, wherever it lives.

use std::cell::RefCell;
use std::collections::BTreeMap;

use pgrx::PgSqlErrorCode::{ERRCODE_INVALID_SCHEMA_NAME, ERRCODE_UNDEFINED_TABLE};
use shardid_core::id::{self, Shard};
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;
use shardid_pg::error::{Error, RETRY, UNKNOWN_OBJECT, WRONG_STATE};
use shardid_pg::row::{self, FromRow};
use shardid_pg::subtransaction::attempt;
use shardid_pg::value::Value;
use shardid_pg::{context, plan, settings};

use crate::ids::UserId;
use crate::statement::{Call, PLANNER, Statement};
use crate::{links, local};

/// Another server gets this many calls at a time, as one transaction. That is a page's worth,
/// and their locks are about a connection's share of the default lock table.
const CALLS_PER_ROUND: usize = 20;

#[derive(Clone, PartialEq)]
struct Placement {
    server: ServerName,
    is_active: bool,
}

/// The shards as one call sees them. Nothing is kept for the next, since a shard may move.
pub struct Shards {
    /// The shard count if users are placed by key; `None` if their IDs name their shards.
    shard_count: Option<i64>,
    placements: RefCell<BTreeMap<Shard, Placement>>,
}

impl Shards {
    pub fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        let Some(shard_count) = local::rows("SELECT shard_count FROM feed.config", &[]).pop()
        else {
            Error::new(WRONG_STATE, "the feed is not set up in this database")
                .hint("Run: CALL feed.setup();")
                .raise()
        };
        let shards = Self { shard_count, placements: RefCell::default() };
        settings::with(PLANNER, || work(&shards))
    }

    pub fn of_user(&self, user: UserId) -> Shard {
        let Some(count) = self.shard_count else { return id::shard(user) };
        Shard::for_key(user, count).unwrap_or_else(|| {
            Error::new(WRONG_STATE, format!("feed.config has a shard count of {count}")).raise()
        })
    }

    /// The shard of a user named by a caller, which may not exist.
    pub fn home(&self, user: UserId) -> Shard {
        let shard = self.of_user(user);
        if !self.exists(shard) {
            unknown(shard).about(&format!("cannot place user {user}")).raise();
        }
        shard
    }

    pub fn exists(&self, shard: Shard) -> bool {
        self.placement(shard).is_some()
    }

    pub fn is_local(&self, shard: Shard) -> bool {
        self.placement(shard).is_some_and(|placement| placement.server.is_local())
    }

    /// Whether a write that could be left out should be tried.
    pub fn is_writable(&self, shard: Shard) -> bool {
        !context::is_read_only() && self.placement(shard).is_some_and(|it| it.is_active)
    }

    /// Each server, with its shards.
    pub fn by_server(&self) -> Vec<(ServerName, Vec<Shard>)> {
        const ALL: &str = "
            SELECT server, array_agg(shard::bigint ORDER BY shard)
            FROM shardid.shard_map GROUP BY 1 ORDER BY 1";
        local::rows(ALL, &[])
    }

    /// A local shard runs it in this transaction, and a remote one in a transaction of its own.
    pub fn run<R: FromRow>(
        &self,
        shard: Shard,
        statement: &Statement<R>,
        parameters: &[Value],
    ) -> Vec<R> {
        self.gather(statement, vec![(shard, parameters.into())])
    }

    /// Runs it twice in one transaction, so that the second sees what the first waited for.
    pub fn run_twice<R: FromRow>(
        &self,
        shard: Shard,
        statement: &Statement<R>,
        parameters: &[Value],
    ) -> Vec<R> {
        let mut rows = self.gather(statement, vec![(shard, parameters.into()); 2]);
        if self.is_local(shard) && !context::is_read_committed() {
            rows.extend(plan::query_as_last_committed(&statement.sql(shard), parameters));
        }
        rows
    }

    /// The row of a statement that always has one.
    pub fn row<R: FromRow>(
        &self,
        shard: Shard,
        statement: &Statement<R>,
        parameters: &[Value],
    ) -> R {
        row::only(self.run(shard, statement, parameters))
    }

    /// For a reader's housekeeping, which must not fail the read or wait long for a lock.
    pub fn run_if_possible(&self, shard: Shard, statement: &Statement, parameters: &[Value]) {
        let run = || {
            settings::with(&[(c"lock_timeout", c"10ms")], || self.run(shard, statement, parameters))
        };
        match attempt(run) {
            Err(error) if !is_transient(&error) => error.warn(),
            _ => {}
        }
    }

    /// Runs a statement on many shards, all servers at once, and returns the rows in no order.
    /// If one of several shards moves meanwhile, the others run it again.
    fn gather<R: FromRow>(&self, statement: &Statement<R>, calls: Vec<Call>) -> Vec<R> {
        let shards: Vec<Shard> = calls.iter().map(|(shard, _)| *shard).collect();
        self.following_moves(&shards, || {
            let mut by_server: BTreeMap<ServerName, Vec<&Call>> = BTreeMap::new();
            for call in &calls {
                by_server.entry(self.server(call.0)).or_default().push(call);
            }
            let here = by_server.remove(&ServerName::LOCAL).unwrap_or_default();
            let mut here = here.chunks(CALLS_PER_ROUND);
            let mut elsewhere: Vec<_> = (by_server.iter())
                .map(|(server, calls)| (links::to(server), calls.chunks(CALLS_PER_ROUND)))
                .collect();
            let mut rows = Vec::new();
            loop {
                let pending: Vec<_> = (elsewhere.iter_mut())
                    .filter_map(|(link, it)| {
                        Some(links::start(link.clone(), statement, it.next()?))
                    })
                    .collect();
                match here.next() {
                    Some(calls) => rows.extend(calls.iter().flat_map(|it| statement.run_here(it))),
                    None if pending.is_empty() => return rows,
                    None => {}
                }
                rows.extend(pending.into_iter().flat_map(|wait| wait()));
            }
        })
    }

    /// A shard may leave between our reading the map and reaching it. Then read the map again.
    /// That takes a subtransaction, which an active local shard is spared.
    fn following_moves<T>(&self, shards: &[Shard], work: impl Fn() -> T) -> T {
        let read_map = || -> Vec<Placement> {
            self.locate(shards);
            shards.iter().filter_map(|shard| self.placement(*shard)).collect()
        };
        let before = read_map();
        if before.iter().all(|placement| placement.is_active && placement.server.is_local()) {
            return work();
        }
        let error = match shardid_remote::try_scope(&work) {
            Ok(result) => return result,
            Err(error) if may_be_misdirected(&error) => error,
            Err(error) => error.raise(),
        };
        self.placements.borrow_mut().clear();
        if read_map() != before {
            return self.following_moves(shards, work);
        }
        match shards.iter().zip(&before).find(|(_, placement)| !placement.is_active) {
            Some((shard, _)) => Error::handed_over(*shard).raise(),
            None => error.raise(),
        }
    }

    /// Gathers with each shard's users as `$1`, followed by the other parameters.
    pub fn gather_users<R: FromRow>(
        &self,
        statement: &Statement<R>,
        users: &[UserId],
        others: &[Value],
    ) -> Vec<R> {
        self.gather(statement, grouped(users, |user| self.of_user(user), others))
    }

    /// Gathers with each shard's own IDs as `$1`.
    pub fn gather_ids<R: FromRow>(&self, statement: &Statement<R>, ids: &[i64]) -> Vec<R> {
        self.gather(statement, grouped(ids, id::shard, &[]))
    }

    /// Gathers with the same parameters everywhere.
    pub fn gather_from<R: FromRow>(
        &self,
        statement: &Statement<R>,
        shards: &[Shard],
        parameters: &[Value],
    ) -> Vec<R> {
        self.gather(statement, shards.iter().map(|shard| (*shard, parameters.into())).collect())
    }

    /// Splits users so that no group has more than `size` shards, and each group by server.
    pub fn split(&self, users: &[UserId], size: usize) -> Vec<Vec<Vec<UserId>>> {
        let by_shard = Vec::from_iter(by_shard(users, |user| self.of_user(user)));
        self.locate(&Vec::from_iter(by_shard.iter().map(|(shard, _)| *shard)));
        let by_server = |group: &[(Shard, Vec<UserId>)]| {
            let mut parts: BTreeMap<ServerName, Vec<UserId>> = BTreeMap::new();
            for (shard, users) in group {
                parts.entry(self.server(*shard)).or_default().extend(users);
            }
            parts.into_values().collect()
        };
        by_shard.chunks(size).map(by_server).collect()
    }

    fn server(&self, shard: Shard) -> ServerName {
        self.placement(shard).unwrap_or_else(|| unknown(shard).raise()).server
    }

    fn placement(&self, shard: Shard) -> Option<Placement> {
        self.locate(&[shard]);
        self.placements.borrow().get(&shard).cloned()
    }

    fn locate(&self, shards: &[Shard]) {
        const PLACEMENTS: &str =
            "SELECT shard, server, state FROM shardid.shard_map WHERE shard = ANY ($1)";
        let mut placements = self.placements.borrow_mut();
        let missing = shards.iter().filter(|shard| !placements.contains_key(shard));
        let missing: Vec<i64> = missing.map(|shard| shard.number().into()).collect();
        if !missing.is_empty() {
            let rows: Vec<(Shard, ServerName, ShardState)> =
                local::rows(PLACEMENTS, &[Value::Ints(missing)]);
            for (shard, server, state) in rows {
                placements
                    .insert(shard, Placement { server, is_active: state == ShardState::Active });
            }
        }
    }
}

/// Whether it comes of a lock or of a shard's handover, so that trying again will help.
pub fn is_transient(error: &Error) -> bool {
    error.is(RETRY) || error.is_lock_conflict()
}

/// Whether a statement would get it from a server that does not own the shard.
pub fn may_be_misdirected(error: &Error) -> bool {
    [ERRCODE_UNDEFINED_TABLE, ERRCODE_INVALID_SCHEMA_NAME, WRONG_STATE]
        .into_iter()
        .any(|it| error.is(it))
}

fn by_shard(keys: &[i64], shard_of: impl Fn(i64) -> Shard) -> BTreeMap<Shard, Vec<i64>> {
    let mut groups: BTreeMap<Shard, Vec<i64>> = BTreeMap::new();
    for key in keys {
        groups.entry(shard_of(*key)).or_default().push(*key);
    }
    groups
}

fn grouped(keys: &[i64], shard_of: impl Fn(i64) -> Shard, others: &[Value]) -> Vec<Call> {
    let parameters = |keys| [Value::Ints(keys)].into_iter().chain(others.iter().cloned()).collect();
    by_shard(keys, shard_of).into_iter().map(|(shard, keys)| (shard, parameters(keys))).collect()
}

fn unknown(shard: Shard) -> Error {
    Error::new(UNKNOWN_OBJECT, format!("shard {shard} does not exist"))
}
