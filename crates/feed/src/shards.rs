//! Running a statement on a shard, wherever it lives.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CStr;

use crate::error::*;
use crate::id::{self, Shard, UserId};
use crate::links;
use crate::pg::{self, spi};
use crate::value::{Row, Value};

pub const LOCAL: &str = "local";

/// Every statement has an index made for it. A kept plan must use it even if the table was
/// empty when it was planned, and workers rely on its order to lock inboxes without deadlock.
pub const PLANNER: &[(&CStr, &CStr)] =
    &[(c"enable_seqscan", c"off"), (c"enable_bitmapscan", c"off"), (c"jit", c"off")];

/// SQL for one shard, whose schema is written `{shard}`.
pub struct Statement {
    pub sql: &'static str,
    /// The result's definition, which dblink needs.
    pub columns: &'static str,
    shortcut: Option<Shortcut>,
}

/// A faster way to a statement's rows in a local schema.
type Shortcut = fn(&str, &[Value]) -> Option<Vec<Row>>;

impl Statement {
    pub const fn query(sql: &'static str, columns: &'static str) -> Self {
        Self { sql, columns, shortcut: None }
    }

    /// One whose result does not matter.
    pub const fn command(sql: &'static str) -> Self {
        Self::query(sql, "status text")
    }

    pub const fn or(self, shortcut: Shortcut) -> Self {
        Self { shortcut: Some(shortcut), ..self }
    }
}

/// A shard, and the parameters for it.
pub type Call = (Shard, Vec<Value>);

#[derive(Clone, PartialEq)]
struct Placement {
    /// `None` for this database.
    server: Option<String>,
    active: bool,
}

/// The shards as one call sees them. Nothing is kept for the next, since a shard may move.
pub struct Shards {
    /// The shard count if users are placed by key; `None` if their IDs name their shards.
    modulus: Option<i64>,
    placements: RefCell<BTreeMap<Shard, Placement>>,
}

pub fn schema(shard: Shard) -> String {
    format!("shard_{shard:04}")
}

impl Shards {
    pub fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        let Some(mut row) = spi::query("SELECT shard_count FROM feed.config", &[]).pop() else {
            Error::new(
                ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                "the feed is not set up in this database",
            )
            .hint("Run: CALL feed.setup();")
            .raise()
        };
        let shards = Self { modulus: row.nullable(Row::int), placements: RefCell::default() };
        pg::settings::with(PLANNER, || work(&shards))
    }

    pub fn of_user(&self, user: UserId) -> Shard {
        match self.modulus {
            Some(count) => (user.cast_unsigned() % count.cast_unsigned()).cast_signed(),
            None => id::shard(user),
        }
    }

    /// The shard of a user named by a caller, which may not exist.
    pub fn home(&self, user: UserId) -> Shard {
        let shard = self.of_user(user);
        if !self.exists(shard) {
            unknown(shard).during(&format!("cannot place user {user}")).raise();
        }
        shard
    }

    pub fn exists(&self, shard: Shard) -> bool {
        self.placement(shard).is_some()
    }

    pub fn is_local(&self, shard: Shard) -> bool {
        self.placement(shard).is_some_and(|placement| placement.server.is_none())
    }

    /// Whether a write that could be left out should be tried.
    pub fn is_writable(&self, shard: Shard) -> bool {
        !pg::transaction::is_read_only()
            && self.placement(shard).is_some_and(|placement| placement.active)
    }

    /// Each server, with its shards.
    pub fn by_server(&self) -> Vec<(String, Vec<Shard>)> {
        const ALL: &str = "
            SELECT server, array_agg(shard::bigint ORDER BY shard)
            FROM shardid.shard_map GROUP BY 1 ORDER BY 1";
        spi::query(ALL, &[]).into_iter().map(|mut row| (row.string(), row.ints())).collect()
    }

    /// A local shard runs it in this transaction, and a remote one in a transaction of its own.
    pub fn run(&self, shard: Shard, statement: &Statement, parameters: &[Value]) -> Vec<Row> {
        self.gather(statement, vec![(shard, parameters.into())])
    }

    /// For a reader's housekeeping, which must not fail the read or wait long for a lock.
    pub fn run_if_possible(&self, shard: Shard, statement: &Statement, parameters: &[Value]) {
        let run = || {
            pg::settings::with(&[(c"lock_timeout", c"10ms")], || {
                self.run(shard, statement, parameters)
            })
        };
        match pg::transaction::attempt(run) {
            Err(error) if !error.is_passing() => error.warn(),
            _ => {}
        }
    }

    /// Runs a statement on many shards, all servers at once, and returns the rows in no order.
    /// If one of several shards moves meanwhile, the others run it again.
    fn gather(&self, statement: &Statement, calls: Vec<Call>) -> Vec<Row> {
        let shards: Vec<Shard> = calls.iter().map(|(shard, _)| *shard).collect();
        self.following_moves(&shards, || {
            let mut by_server: BTreeMap<String, Vec<&Call>> = BTreeMap::new();
            let mut here = Vec::new();
            for call in &calls {
                match self.server(call.0) {
                    None => here.push(call),
                    Some(server) => by_server.entry(server).or_default().push(call),
                }
            }
            let start =
                |(server, calls): (String, Vec<_>)| links::start(&server, statement, &calls);
            let pending: Vec<_> = by_server.into_iter().map(start).collect();
            let mut rows: Vec<Row> = here
                .iter()
                .flat_map(|(shard, parameters)| run_here(*shard, statement, parameters))
                .collect();
            rows.extend(pending.into_iter().flat_map(|wait| wait()));
            rows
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
        if before.iter().all(|placement| placement.active && placement.server.is_none()) {
            return work();
        }
        let error = match pg::transaction::attempt(&work) {
            Ok(result) => return result,
            Err(error) if error.may_be_misdirected() => error,
            Err(error) => error.raise(),
        };
        self.placements.borrow_mut().clear();
        if read_map() != before {
            return self.following_moves(shards, work);
        }
        match shards.iter().zip(&before).find(|(_, placement)| !placement.active) {
            Some((shard, _)) => handed_over(*shard).raise(),
            None => error.raise(),
        }
    }

    /// Gathers with each shard's users as `$1`, followed by the other parameters.
    pub fn gather_users(
        &self,
        statement: &Statement,
        users: &[UserId],
        others: &[Value],
    ) -> Vec<Row> {
        self.gather(statement, grouped(users, |user| self.of_user(user), others))
    }

    /// Gathers with each shard's own IDs as `$1`.
    pub fn gather_ids(&self, statement: &Statement, ids: &[i64]) -> Vec<Row> {
        self.gather(statement, grouped(ids, id::shard, &[]))
    }

    /// Gathers with the same parameters everywhere.
    pub fn gather_from(
        &self,
        statement: &Statement,
        shards: &[Shard],
        parameters: &[Value],
    ) -> Vec<Row> {
        self.gather(statement, shards.iter().map(|shard| (*shard, parameters.into())).collect())
    }

    fn server(&self, shard: Shard) -> Option<String> {
        self.placement(shard).unwrap_or_else(|| unknown(shard).raise()).server
    }

    fn placement(&self, shard: Shard) -> Option<Placement> {
        self.locate(&[shard]);
        self.placements.borrow().get(&shard).cloned()
    }

    fn locate(&self, shards: &[Shard]) {
        const PLACEMENTS: &str = "
            SELECT shard::bigint, nullif(server, 'local'), state = 'active'
            FROM shardid.shard_map WHERE shard = ANY ($1)";
        let mut placements = self.placements.borrow_mut();
        let missing: Vec<Shard> =
            shards.iter().copied().filter(|shard| !placements.contains_key(shard)).collect();
        if !missing.is_empty() {
            for mut row in spi::query(PLACEMENTS, &[Value::Ints(missing)]) {
                placements.insert(
                    row.int(),
                    Placement { server: row.nullable(Row::string), active: row.bool() },
                );
            }
        }
    }
}

fn run_here(shard: Shard, statement: &Statement, parameters: &[Value]) -> Vec<Row> {
    let schema = schema(shard);
    let rows = statement.shortcut.and_then(|shortcut| shortcut(&schema, parameters));
    rows.unwrap_or_else(|| spi::query_with(statement.sql, &[("{shard}", &schema)], parameters))
}

fn grouped(keys: &[i64], shard_of: impl Fn(i64) -> Shard, others: &[Value]) -> Vec<Call> {
    let mut groups: BTreeMap<Shard, Vec<i64>> = BTreeMap::new();
    for key in keys {
        groups.entry(shard_of(*key)).or_default().push(*key);
    }
    let parameters = |keys| [Value::Ints(keys)].into_iter().chain(others.iter().cloned()).collect();
    groups.into_iter().map(|(shard, keys)| (shard, parameters(keys))).collect()
}

fn unknown(shard: Shard) -> Error {
    Error::new(ERRCODE_UNDEFINED_OBJECT, format!("shard {shard} does not exist"))
}

fn handed_over(shard: Shard) -> Error {
    Error::new(ERRCODE_T_R_SERIALIZATION_FAILURE, format!("shard {shard} is being handed over"))
        .hint("Retry the transaction.")
}
