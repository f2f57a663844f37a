//! Locking several busy tables so that no other transaction fails.
//!
//! Writers lock tables in every order, so no order of ours avoids a deadlock. But a waiter looks
//! for one only once, `deadlock_timeout` after it starts to wait, and fails only if it is in one
//! then. So while we hold anything we wait briefly, and never across another waiter's look. If
//! that does not get us every lock, we give them all up and try again.

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::time::{Duration, Instant};

use pgrx::PgSqlErrorCode::{ERRCODE_LOCK_NOT_AVAILABLE, ERRCODE_T_R_DEADLOCK_DETECTED};
use pgrx::pg_sys::Oid;
use shardid_pg::error::{Error, NOT_PERMITTED};
use shardid_pg::subtransaction::attempt;
use shardid_pg::{settings, spi, text, wait};

use crate::pg::locks;

const FIRST_PATIENCE: Duration = Duration::from_millis(10);
const BETWEEN_NOTICES: Duration = Duration::from_secs(5);

/// The other processes that have a lock on relation $1.
const HOLDERS: &str = "
    SELECT DISTINCT pid FROM pg_locks
    WHERE relation = $1 AND granted AND pid <> pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

/// Locks these relations, with their partitions and children, for an owner of each.
pub fn lock_owned(relations: &[Oid]) {
    const TREES: &str = "
        WITH RECURSIVE tree (relation) AS (
            SELECT unnest($1) UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = relation)
        TABLE tree";
    lock_all(|| {
        relations.iter().copied().for_each(require_owner);
        spi::select(TREES, &[relations.to_vec().into()], |row| row.get("relation"))
    });
}

pub fn require_owner(relation: Oid) {
    let query = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1";
    if !spi::holds(query, &[relation.into()]) {
        Error::new(NOT_PERMITTED, format!("must be owner of {}", name(relation))).raise();
    }
}

/// Takes `ACCESS EXCLUSIVE` locks on what `wanted` lists. Until a table is locked it can gain a
/// partition or a foreign key, so `wanted` is asked again until it lists nothing new.
pub fn lock_all(wanted: impl Fn() -> Vec<Oid>) {
    let mut locker = Locker::new();
    spi::use_fresh_snapshots();
    let mut relations = wanted();
    loop {
        let began = Instant::now();
        let contested = Cell::new(None);
        let outcome = attempt(|| {
            let mut held = 0;
            while held < relations.len() {
                for &relation in &relations[held..] {
                    contested.set(Some(relation));
                    locker.lock(relation, held);
                    held += 1;
                }
                contested.set(None);
                let new: Vec<Oid> =
                    wanted().into_iter().filter(|it| !relations.contains(it)).collect();
                relations.extend(new);
            }
        });
        match (outcome, contested.get()) {
            (Ok(()), _) => return,
            (Err(error), Some(contested)) if error.is_lock_conflict() => {
                // The first lock is the one that we may wait longest for.
                relations.sort_by_key(|it| *it != contested);
                locker.back_off(contested, began.elapsed());
            }
            (Err(error), _) => error.raise(),
        }
    }
}

struct Locker {
    /// The caller's `lock_timeout` bounds all the tries together.
    deadline: Option<Instant>,
    deadlock_timeout: Duration,
    /// The transaction had written nothing, so nobody can be waiting for it between tries.
    began_empty_handed: bool,
    patience: Duration,
    has_queued_in_vain: bool,
    next_notice: Instant,
}

impl Locker {
    fn new() -> Self {
        let (now, lock_timeout) = (Instant::now(), duration(c"lock_timeout"));
        let deadlock_timeout = duration(c"deadlock_timeout");
        Self {
            deadline: (!lock_timeout.is_zero()).then(|| now + lock_timeout),
            deadlock_timeout,
            began_empty_handed: spi::holds("SELECT pg_current_xact_id_if_assigned() IS NULL", &[]),
            patience: FIRST_PATIENCE,
            has_queued_in_vain: false,
            next_notice: now + Duration::from_secs(1),
        }
    }

    fn lock(&mut self, relation: Oid, held: usize) {
        if locks::take_if_free(relation) {
            return;
        }
        let mut limit = self.within_deadline(self.patience);
        if held > 0 || !self.began_empty_handed {
            limit = limit.min(self.deadlock_timeout / 4);
            if holder_waits_for_us(relation) || self.someone_looks_within(limit) {
                Error::new(ERRCODE_LOCK_NOT_AVAILABLE, "it is not safe to wait").raise();
            }
        }
        let limit = CString::new(limit.as_millis().max(1).to_string()).expect("digits");
        self.has_queued_in_vain = true;
        settings::with(&[(c"lock_timeout", &limit)], || locks::queue_for(relation));
        self.has_queued_in_vain = false;
    }

    /// Whether a waiter's look for a deadlock is due, with a margin for a slow machine.
    fn someone_looks_within(&self, limit: Duration) -> bool {
        const QUERY: &str = "
            SELECT true FROM pg_locks
            WHERE NOT granted AND date_part('epoch', clock_timestamp() - waitstart) BETWEEN $1 AND $2";
        let margin = self.deadlock_timeout / 4;
        let waited = [self.deadlock_timeout - limit - margin, self.deadlock_timeout + margin];
        spi::holds(QUERY, &waited.map(|it| it.as_secs_f64().into()))
    }

    /// Leaves the tables to their traffic for twice as long as the try took.
    fn back_off(&mut self, contested: Oid, took: Duration) {
        if !self.began_empty_handed && holder_waits_for_us(contested) {
            Error::new(ERRCODE_T_R_DEADLOCK_DETECTED, format!("cannot lock {}", name(contested)))
                .detail("A transaction that uses it waits for a lock that this one took earlier.")
                .hint(
                    "Begin the transaction with shardid.lock_tables(), naming all that it changes.",
                )
                .raise();
        }
        if Instant::now() >= self.next_notice {
            self.next_notice = Instant::now() + BETWEEN_NOTICES;
            let notice = format!("waiting to lock {}{}", name(contested), used_by(contested));
            pgrx::notice!("{}", text::for_message(notice));
        }
        if std::mem::take(&mut self.has_queued_in_vain) {
            // Autovacuum gives way only to one who has waited for deadlock_timeout.
            self.patience = (self.patience * 3 / 2).min(self.deadlock_timeout * 4);
        }
        wait::sleep(self.within_deadline(took * 2));
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            let what = format!("{}{}", name(contested), used_by(contested));
            Error::new(
                ERRCODE_LOCK_NOT_AVAILABLE,
                format!("lock_timeout passed before locking {what}"),
            )
            .hint("Try again when it is less busy, or raise lock_timeout.")
            .raise();
        }
    }

    fn within_deadline(&self, time: Duration) -> Duration {
        self.deadline.map_or(time, |it| time.min(it.saturating_duration_since(Instant::now())))
    }
}

/// Directly, or through others who wait.
fn holder_waits_for_us(relation: Oid) -> bool {
    let query = format!(
        "WITH RECURSIVE awaited (pid) AS ({HOLDERS} UNION SELECT unnest(pg_blocking_pids(pid)) FROM awaited)
         SELECT true FROM awaited WHERE pid = pg_backend_pid()"
    );
    spi::holds(&query, &[relation.into()])
}

fn used_by(relation: Oid) -> String {
    let query = format!(
        "SELECT string_agg(pid::text, ', ') FROM ({HOLDERS} ORDER BY 1 LIMIT 10) AS holders"
    );
    spi::text(&query, &[relation.into()])
        .map_or(String::new(), |pids| format!(", in use by process {pids}"))
}

fn name(relation: Oid) -> String {
    spi::text("SELECT $1::regclass::text", &[relation.into()]).expect("a name")
}

fn duration(setting: &CStr) -> Duration {
    Duration::from_millis(settings::get(setting).parse().expect("a number of milliseconds"))
}
