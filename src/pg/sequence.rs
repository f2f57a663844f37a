//! An ordinary sequence, advanced atomically and durably to any value we choose.

use std::cell::Cell;
use std::ffi::c_int;

use pgrx::PgRelation;
use pgrx::pg_sys::{self, Buffer, Oid, SysCacheIdentifier};
use shardid_pg::text;

use super::invalidation::{self, Generation};
use super::page::{self, Locked, NO_BUFFER};
use super::relation::{self, Lock};
use super::transaction::{self, Serial};
use super::versions::{self, File};

/// What the catalog says of a sequence.
pub struct Definition {
    pub oid: Oid,
    /// `relfilenode`.
    pub file_number: Oid,
    /// Qualified and quoted.
    pub name: String,
    pub is_permanent: bool,
    pub increment: i64,
    pub max_value: i64,
    pub cycles: bool,
    pub is_owned_by_column: bool,
    /// This transaction has given it a new file, which a rollback would discard.
    pub is_rewritten: bool,
}

/// A sequence's definition and its last value, if it has given any. `None` if it is no sequence.
pub fn inspect(sequence: Oid) -> Option<(Definition, Option<i64>)> {
    relation::briefly_locked(sequence, || {
        let relation = open(sequence)?;
        let definition = define(&relation);
        // SAFETY: only a permanent sequence is sure to have a page on a standby.
        if !definition.is_permanent && unsafe { pg_sys::RecoveryInProgress() } {
            return Some((definition, None));
        }
        // SAFETY: the relation is an open sequence, and the pin outlasts the lock.
        let state = unsafe {
            let buffer = pg_sys::ReadBuffer(relation.as_ptr(), 0);
            let page = Locked::new(buffer);
            let state = page.state();
            page.unlock();
            pg_sys::ReleaseBuffer(buffer);
            state
        };
        Some((definition, state.is_called.then_some(state.last_value)))
    })
}

/// Gives a sequence a new file in its initial state, so that a rollback undoes what is taken from it.
pub fn renew(sequence: Oid) {
    unsafe extern "C-unwind" {
        fn ResetSequence(sequence: Oid);
    }
    relation::lock(sequence, Lock::AccessExclusive);
    // SAFETY: this is the lock that it asks for, and it refuses what is no sequence.
    unsafe {
        pg_sys::ffi::pg_guard_ffi_boundary(|| ResetSequence(sequence));
        pg_sys::CommandCounterIncrement();
    }
}

/// The caller has locked `sequence`.
pub(super) fn open(sequence: Oid) -> Option<PgRelation> {
    // SAFETY: the relation is locked, and closed when the result is dropped.
    let relation = unsafe {
        let relation = pg_sys::try_relation_open(sequence, pg_sys::NoLock as pg_sys::LOCKMODE);
        (!relation.is_null()).then(|| PgRelation::from_pg_owned(relation))
    };
    relation.filter(PgRelation::is_sequence)
}

fn define(sequence: &PgRelation) -> Definition {
    // Column numbers of pg_sequence.
    const INCREMENT: i16 = 4;
    const MAX: i16 = 5;
    const CYCLE: i16 = 8;
    const CACHE: c_int = SysCacheIdentifier::SEQRELID as c_int;

    // SAFETY: the relation is open. Its pg_sequence row is read while we hold it, and the
    // three columns are never null and passed by value.
    unsafe {
        let row = pg_sys::SearchSysCache1(CACHE, sequence.oid().into());
        assert!(!row.is_null(), "cache lookup failed for a sequence");
        let [increment, max_value, cycles] = [INCREMENT, MAX, CYCLE]
            .map(|column| pg_sys::SysCacheGetAttr(CACHE, row, column, &mut false).value() as i64);
        pg_sys::ReleaseSysCache(row);

        let dependencies =
            [pg_sys::DependencyType::DEPENDENCY_AUTO, pg_sys::DependencyType::DEPENDENCY_INTERNAL];
        Definition {
            oid: sequence.oid(),
            file_number: (*sequence.rd_rel).relfilenode,
            name: text::decode_c(pg_sys::quote_qualified_identifier(
                pg_sys::get_namespace_name(sequence.namespace_oid()),
                (*sequence.rd_rel).relname.data.as_ptr(),
            )),
            is_permanent: (*sequence.rd_rel).relpersistence as u8
                == pg_sys::RELPERSISTENCE_PERMANENT,
            increment,
            max_value,
            cycles: cycles != 0,
            is_owned_by_column: dependencies.into_iter().any(|kind| {
                pg_sys::sequenceIsOwned(sequence.oid(), kind as _, &mut Oid::default(), &mut 0)
            }),
            is_rewritten: versions::rewritten_in(sequence) != 0,
        }
    }
}

/// A backend's hold on one sequence, which saves it the catalog lookups of `nextval`.
///
/// What it knows is good while the sequence is locked and no invalidation has arrived.
pub struct Handle {
    sequence: Cell<Oid>,
    file: Cell<File>,
    buffer: Cell<Buffer>,
    generation: Cell<Generation>,
    locked_in: Cell<Serial>,
    /// The file was created in this transaction.
    is_new: Cell<bool>,
    /// This backend has logged to this file. Until then `log_cnt` is not believed: `ALTER
    /// SEQUENCE` and `CREATE DATABASE` copy it into files that the WAL does not cover.
    has_logged: Cell<bool>,
}

impl Handle {
    pub const fn unbound() -> Self {
        Self {
            sequence: Cell::new(Oid::INVALID),
            // SAFETY: a file's identity is three OIDs, and zero is the invalid one.
            file: Cell::new(unsafe { std::mem::zeroed() }),
            buffer: Cell::new(NO_BUFFER),
            generation: Cell::new(Generation::NEVER),
            locked_in: Cell::new(Serial::NEVER),
            is_new: Cell::new(false),
            has_logged: Cell::new(false),
        }
    }

    /// Refuses a transaction that may not write. Then says whether the handle is ready to
    /// `advance`, locking the sequence if need be; if not, it must be bound again.
    ///
    /// A binding outlives its transaction only once a value has been taken through it.
    #[inline(always)]
    pub fn prepare(&self) -> bool {
        transaction::require_writable();
        if self.locked_in.get() != transaction::serial() {
            if !self.has_logged.get() || self.is_new.get() || !self.is_fresh() {
                return false;
            }
            self.lock();
        }
        self.is_fresh()
    }

    #[inline]
    fn is_fresh(&self) -> bool {
        self.generation.get() == invalidation::generation()
    }

    #[inline(never)]
    fn lock(&self) {
        relation::lock(self.sequence.get(), Lock::RowExclusive);
        self.locked_in.set(transaction::serial());
    }

    pub fn is_new(&self) -> bool {
        self.is_new.get()
    }

    /// Binds to `sequence`, which the caller looked up during `generation`. If that has
    /// ended by the time we have the lock, the handle is left unready for another try.
    /// `check` is given the definition, `None` for what is no sequence, and raises an error
    /// unless it is permanent.
    pub fn bind(
        &self,
        sequence: Oid,
        generation: Generation,
        check: impl FnOnce(Option<&Definition>),
    ) {
        transaction::require_primary();
        self.generation.set(Generation::NEVER);
        // A kept pin may be on a file that the sequence no longer has.
        page::unpin();
        invalidation::watch(sequence);
        self.sequence.set(sequence);
        self.lock();
        if generation != invalidation::generation() {
            return;
        }
        let relation = open(sequence);
        let definition = relation.as_ref().map(define);
        check(definition.as_ref());
        let relation = relation.filter(|_| definition.is_some_and(|it| it.is_permanent));
        let relation = relation.expect("the check refuses what cannot be logged");

        let file = versions::file_of(&relation);
        if !versions::same_file(self.file.replace(file), file) {
            self.buffer.set(NO_BUFFER);
            self.has_logged.set(false);
        }
        self.is_new.set(relation.rd_createSubid != 0 || versions::rewritten_in(&relation) != 0);
        self.generation.set(generation);
    }

    /// Replaces the sequence's last value with what `step` makes of it, atomically.
    /// `reserve` says how far beyond a value a WAL record should reach.
    ///
    /// Both run under the page's lock, so must be quick and must not call PostgreSQL.
    #[inline(always)]
    pub fn advance<E>(
        &self,
        step: impl FnOnce(i64) -> Result<i64, E>,
        reserve: impl FnOnce(i64) -> i64,
    ) -> Result<i64, E> {
        assert!(
            self.locked_in.get() == transaction::serial() && self.is_fresh(),
            "the handle is not prepared"
        );
        // SAFETY: we hold the lock on a sequence that `bind` found permanent and that has not changed since.
        let buffer = unsafe { page::pin(self.sequence.get(), self.file.get(), self.buffer.get()) };
        self.buffer.set(buffer);
        // SAFETY: just pinned, and unlocked below before any unpin.
        let mut page = unsafe { Locked::new(buffer) };

        let state = page.state();
        let result = step(state.last_value);
        if let Ok(value) = result {
            let precedes_redo = page.dirty_and_check_redo();
            let covered = state.last_value.saturating_add(state.log_cnt);
            if value <= covered && state.is_called && self.has_logged.get() && !precedes_redo {
                page.write(value, covered - value);
            } else if self.skips_wal() {
                page.write(value, 0);
            } else {
                // SAFETY: `bind` ruled out recovery and read the file from the relation. The page is dirty.
                unsafe { page.write_and_log(self.file.get(), value, reserve(value)) };
                self.has_logged.set(true);
            }
            transaction::rely_on(page.lsn());
        }
        page.unlock();
        if self.is_new.get() {
            page::unpin();
        }
        result
    }

    /// Under `wal_level = minimal` a new file is synced at commit, and a record replayed over it would rewind it.
    fn skips_wal(&self) -> bool {
        // SAFETY: the variable is set once, at start-up.
        self.is_new.get()
            && unsafe { pg_sys::wal_level } == pg_sys::WalLevel::WAL_LEVEL_MINIMAL as c_int
    }
}
