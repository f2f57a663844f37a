//! This database's place in a Citus cluster, and on a worker, the settings that its coordinator has published.
//!
//! Citus copies none of our tables' rows, but it does copy functions: to every worker in the same
//! transaction, and to each one added later. So the settings travel as the body of a function.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::rc::Rc;

use pgrx::pg_sys::Oid;
use shardid_core::citus::{self, ClusterSettings};
use shardid_core::id::Shard;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::settings::{self, SAFE_SEARCH_PATH};
use shardid_pg::{BackendLocal, spi};

use crate::pg::invalidation::{self, Generation};
use crate::pg::relation::{self, Lock};
use crate::pg::{function, scan, sequence};

/// The name of that function ends with random digits, so that one in a dump never clashes with it.
pub const SETTINGS_PREFIX: &str = "citus_settings_";

pub const SYNC_HINT: &str =
    "On the coordinator, run: ALTER EXTENSION shardid UPDATE; SELECT shardid.sync_workers();";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    WithoutCitus,
    Coordinator,
    /// `None` if Citus runs statements here, but has not said which worker this is.
    Worker {
        group: Option<i64>,
    },
}

static ROLE: BackendLocal<Cell<(Generation, Role)>> =
    BackendLocal::new(Cell::new((Generation::NEVER, Role::WithoutCitus)));

#[inline]
pub fn role() -> Role {
    match ROLE.get() {
        (generation, role) if generation == invalidation::generation() => role,
        _ => read_role(),
    }
}

#[inline]
pub fn is_worker() -> bool {
    matches!(role(), Role::Worker { .. })
}

pub fn is_coordinator() -> bool {
    role() == Role::Coordinator
}

#[cold]
fn read_role() -> Role {
    let generation = invalidation::generation();
    let role = match metadata(c"pg_dist_local_group").map(groups_in).as_deref() {
        None => Role::WithoutCitus,
        Some([0]) if !is_run_by_a_coordinator() || has_nodes() => Role::Coordinator,
        Some([group]) if *group > 0 => Role::Worker { group: Some(*group) },
        Some(_) => Role::Worker { group: None },
    };
    ROLE.set((generation, role));
    role
}

/// A worker whose metadata is not synced is in group 0, like a coordinator.
fn is_run_by_a_coordinator() -> bool {
    let client = settings::get(c"application_name");
    client.starts_with("citus_internal") || client.starts_with("citus_run_command")
}

/// One of Citus's own relations. Citus announces each change to its tables.
fn metadata(name: &CStr) -> Option<Oid> {
    relation::find(c"pg_catalog", name).inspect(|table| invalidation::watch(*table))
}

fn groups_in(table: Oid) -> Vec<i64> {
    scan::all(table, |row| row.get::<i32>("groupid").into())
}

/// The groups of the nodes that Citus knows, the coordinator's 0 included.
pub fn groups() -> Vec<i64> {
    metadata(c"pg_dist_node").map(groups_in).unwrap_or_default()
}

pub fn has_nodes() -> bool {
    !groups().is_empty()
}

/// On a coordinator, every group that a worker has or has had. No worker is added until the transaction ends.
pub fn groups_ever_used() -> Vec<i64> {
    let Some(nodes) = metadata(c"pg_dist_node").filter(|_| is_coordinator()) else {
        return Vec::new();
    };
    relation::lock(nodes, Lock::RowShare);
    // After pg_upgrade, Citus leaves it looking unused.
    let last = metadata(c"pg_dist_groupid_seq").and_then(|counter| sequence::inspect(counter)?.1);
    let last = last.unwrap_or_else(|| groups().into_iter().max().unwrap_or(0));
    let mut used: Vec<i64> = (1..=last.min(Shard::LIMIT)).chain(groups()).collect();
    used.retain(|group| *group > 0);
    used.sort_unstable();
    used.dedup();
    used
}

/// On a coordinator, the numbers of those groups. A removed worker may go on minting, so its number stays taken.
pub fn worker_numbers() -> Vec<Shard> {
    groups_ever_used().into_iter().filter_map(citus::worker_number).collect()
}

/// The tables that Citus has. What is here of each is an empty shell.
pub fn tables() -> Vec<Oid> {
    if role() == Role::WithoutCitus {
        return Vec::new();
    }
    spi::select("SELECT logicalrelid::oid FROM pg_catalog.pg_dist_partition", &[], |row| {
        row.get("logicalrelid")
    })
}

/// On a worker, the number that it would mint for.
#[inline]
pub fn own_number() -> Option<Shard> {
    match role() {
        Role::Worker { group } => group.and_then(citus::worker_number),
        _ => None,
    }
}

/// `action` completes "cannot ...".
pub fn require_no_worker(action: &str) {
    if is_worker() {
        Error::new(WRONG_STATE, format!("cannot {action} here: this is a Citus worker"))
            .hint("Run it on the coordinator.")
            .raise();
    }
}

pub struct Published {
    pub settings: ClusterSettings,
    /// There are several after a restore.
    functions: Vec<Oid>,
}

impl Published {
    /// Holds back a change of the epoch until the transaction ends.
    pub fn lock(&self) {
        self.functions.iter().copied().for_each(function::lock);
    }

    pub fn is_uncommitted(&self) -> bool {
        self.functions.iter().copied().any(function::is_uncommitted)
    }
}

type Cached = Option<(Generation, Rc<Published>)>;

static PUBLISHED: BackendLocal<RefCell<Cached>> = BackendLocal::new(RefCell::new(None));

/// `None` except on a worker. One that cannot know its coordinator's settings raises an error.
#[inline]
pub fn published() -> Option<Rc<Published>> {
    is_worker().then(|| {
        let generation = invalidation::generation();
        let cached = PUBLISHED.borrow().clone().filter(|(read_in, _)| *read_in == generation);
        cached.map_or_else(read_published, |(_, published)| published)
    })
}

#[cold]
fn read_published() -> Rc<Published> {
    // A worker may have published for itself before it joined. Citus lists only the coordinator's functions.
    const FUNCTIONS: &str = "
        SELECT pg_proc.oid FROM pg_proc JOIN pg_dist_object ON (classid, objid) = (pg_proc.tableoid, pg_proc.oid)
        WHERE pronamespace = 'shardid'::regnamespace AND proname LIKE 'citus%' AND starts_with(proname, $1)";
    invalidation::watch_functions();
    let generation = invalidation::generation();
    let unknown = |detail: &str, hint: &str| -> ! {
        Error::new(WRONG_STATE, "this Citus worker does not know its coordinator's epoch")
            .detail(detail)
            .hint(hint)
            .raise()
    };
    if role() == (Role::Worker { group: None }) {
        unknown(
            "Citus has not synced its metadata to this node.",
            "On the coordinator, run: SELECT start_metadata_sync_to_all_nodes();",
        );
    }
    let functions: Vec<Oid> = settings::with(&[SAFE_SEARCH_PATH], || {
        spi::select(FUNCTIONS, &[SETTINGS_PREFIX.into()], |row| row.get("oid"))
    });
    let mut sources: Vec<String> = functions.iter().copied().filter_map(function::source).collect();
    sources.dedup();
    let settings = match &sources[..] {
        [] => unknown("The coordinator has not published its settings.", SYNC_HINT),
        [source] => ClusterSettings::parse(source).unwrap_or_else(|| {
            unknown(
                "It cannot read the settings that were published.",
                "Install the coordinator's release of shardid here.",
            )
        }),
        _ => unknown("It was sent settings that differ, as in a restore.", SYNC_HINT),
    };
    let published = Rc::new(Published { settings, functions });
    PUBLISHED.replace(Some((generation, published.clone())));
    published
}
