//! The generator over a user's own sequence, in any layout.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use pgrx::pg_sys::Oid;
use shardid_core::id::Shard;
use shardid_core::layout::{DEFAULT, Layout};
use shardid_core::tick::Timescale;
use shardid_pg::error::{Error, NOT_PERMITTED, WRONG_STATE};
use shardid_pg::{BackendLocal, session, spi};

use super::names::named;
use super::reserved::require_unreserved;
use crate::catalog::bindings::Binding;
use crate::catalog::citus;
use crate::generator::{self, Generator, Source, last_id, new_epoch, worker};
use crate::pg::invalidation::{self, Generation};
use crate::pg::{clock, privilege, sequence};
use crate::time;

/// By sequence. Never borrowed across a call into PostgreSQL.
static MINTERS: BackendLocal<RefCell<BTreeMap<u32, Rc<Minter>>>> =
    BackendLocal::new(RefCell::new(BTreeMap::new()));

/// `layout` is the one of that `name`, and `node` fits it.
pub fn next_id(sequence: Oid, name: &str, layout: Layout, node: i64) -> i64 {
    require_usage(sequence);
    require_unreserved(name, layout, node);
    let minter = Minter::of(sequence, name, layout);
    if minter.claimed_in.get() != invalidation::generation() {
        minter.claim();
    }
    last_id::remember(layout.from_tick(minter.generator.next_tick(&*minter, 0), node))
}

struct Minter {
    sequence: Oid,
    name: String,
    layout: Layout,
    generator: Generator,
    /// When the sequence was last seen to be bound to this layout.
    claimed_in: Cell<Generation>,
}

impl Minter {
    fn of(sequence: Oid, name: &str, layout: Layout) -> Rc<Self> {
        let mut minters = MINTERS.borrow_mut();
        match minters.get(&sequence.to_u32()) {
            Some(known) if known.layout == layout && known.name.eq_ignore_ascii_case(name) => {
                known.clone()
            }
            _ => {
                let minter = Rc::new(Self {
                    sequence,
                    name: name.to_ascii_lowercase(),
                    layout,
                    generator: Generator::new(),
                    claimed_in: Cell::new(Generation::NEVER),
                });
                minters.insert(sequence.to_u32(), minter.clone());
                minter
            }
        }
    }

    /// A claim is for good, so first rules out what else would stop the mint.
    #[cold]
    fn claim(&self) {
        let scale = self.generator.prepare(self);
        let generation = invalidation::generation();
        let now_ms = clock::unix_ms();
        if scale.unit_at(now_ms).is_none() {
            generator::out_of_range("the clock's time", now_ms, scale)
                .hint(format!(
                    "Check the server's clock. Layout \"{}\" begins at {}.",
                    self.name,
                    time::describe(scale.epoch_ms)
                ))
                .raise();
        }
        let is_provisional = self.generator.is_provisional();
        if self.name == DEFAULT && !is_provisional && new_epoch::is_uncommitted() {
            Error::new(
                WRONG_STATE,
                format!(
                    "cannot mint for {}: the epoch was set in this transaction",
                    self.describe()
                ),
            )
            .detail(format!("A rollback would leave {} counting from it.", name_of(self.sequence)))
            .hint("Commit first, then mint.")
            .raise();
        }
        self.binding().claim(self.sequence, is_provisional);
        self.claimed_in.set(generation);
    }

    /// Looks the layout up again: until the generator took its locks, the epoch could change.
    fn binding(&self) -> Binding {
        Binding::new(&self.name, named(&self.name))
    }
}

impl Source for Minter {
    fn find(&self) -> Oid {
        // Each node has a copy of the sequence, and nothing gives each a node number of its own.
        if citus::is_worker() {
            Error::new(
                WRONG_STATE,
                format!("cannot mint for {} on a Citus worker", self.describe()),
            )
            .hint(worker::MINT_ON_COORDINATOR)
            .raise();
        }
        let name = name_of(self.sequence);
        let schema = name.strip_suffix(".id_seq");
        if schema.is_some_and(|it| it == "shardid" || Shard::from_schema_name(it).is_some()) {
            Error::new(
                WRONG_STATE,
                format!("cannot mint for {}: sequence {name} belongs to a shard", self.describe()),
            )
            .hint("Call next_id(shard), or use a sequence of your own: CREATE SEQUENCE ...;")
            .raise();
        }
        self.binding().check(self.sequence);
        self.sequence
    }

    #[inline]
    fn timescale(&self, database_epoch_ms: i64) -> Timescale {
        if self.name == DEFAULT { Layout::ours(database_epoch_ms) } else { self.layout }.timescale()
    }

    fn describe(&self) -> String {
        format!("layout \"{}\"", self.name)
    }
}

#[inline]
fn require_usage(sequence: Oid) {
    if !privilege::may_use(session::user(), sequence) {
        let name = name_of(sequence);
        let role = spi::quote_identifier(session::user_name());
        Error::new(NOT_PERMITTED, format!("permission denied for sequence {name}"))
            .hint(format!("As its owner, run: GRANT USAGE ON SEQUENCE {name} TO {role};"))
            .raise();
    }
}

fn name_of(relation: Oid) -> String {
    let (definition, _) = sequence::inspect(relation).unwrap_or_else(|| {
        let name = privilege::relation_name(relation);
        Error::new(WRONG_STATE, format!("cannot mint from {name}: it is not a sequence"))
            .hint("Create one: CREATE SEQUENCE ...;")
            .raise()
    });
    definition.name
}
