//! `postgres_fdw`, with a check before each of its callbacks that can open a connection,
//! and with batches for a table whose trigger only fills in values.
//!
//! Ours call the real ones with no guard: an error jumps over their frames, which own nothing, and
//! reaches the client untouched.

use std::cell::Cell;
use std::ffi::c_int;

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::panic::pgrx_extern_c_guard;
use pgrx::pg_sys::{
    self, AcquireSampleRowsFunc, BlockNumber, DropBehavior, EState, FdwRoutine, ForeignScanState,
    ImportForeignSchemaStmt, List, ModifyTableState, Oid, PlannerInfo, RelOptInfo, Relation,
    ResultRelInfo, TupleTableSlot,
};
use pgrx::{PgBox, PgList, PgMemoryContexts};
use shardid_pg::error::{Error, OrRaise};
use shardid_pg::subtransaction::attempt;
use shardid_pg::{BackendLocal, text};

use super::batches::Replacing;

/// Says whether a foreign server may be connected to.
pub type Check = fn(Oid) -> Result<(), Error>;

/// Set before any of our callbacks is handed out.
static WRAPPED: BackendLocal<Cell<Option<Wrapped>>> = BackendLocal::new(Cell::new(None));

#[derive(Clone, Copy)]
struct Wrapped {
    real: FdwRoutine,
    check: Check,
    trigger: Replacing,
}

pub fn checked_routine(check: Check, trigger: Replacing) -> PgBox<FdwRoutine> {
    // SAFETY: a missing wrapper or handler is an error. The routine is newly allocated for our caller.
    let mut routine = unsafe {
        let wrapper = pg_sys::GetForeignDataWrapperByName(c"postgres_fdw".as_ptr(), false);
        PgBox::from_pg(pg_sys::GetFdwRoutine((*wrapper).fdwhandler))
    };
    WRAPPED.set(Some(Wrapped { real: *routine, check, trigger }));
    routine.GetForeignRelSize = routine.GetForeignRelSize.and(Some(estimate));
    routine.BeginForeignScan = routine.BeginForeignScan.and(Some(begin_scan));
    routine.BeginDirectModify = routine.BeginDirectModify.and(Some(begin_direct_modify));
    routine.BeginForeignModify = routine.BeginForeignModify.and(Some(begin_modify));
    routine.BeginForeignInsert = routine.BeginForeignInsert.and(Some(begin_insert));
    routine.ExecForeignBatchInsert = routine.ExecForeignBatchInsert.and(Some(insert_batch));
    routine.ExecForeignTruncate = routine.ExecForeignTruncate.and(Some(truncate));
    routine.AnalyzeForeignTable = routine.AnalyzeForeignTable.and(Some(analyze));
    routine.ImportForeignSchema = routine.ImportForeignSchema.and(Some(import));
    routine
}

/// A foreign server as `postgres_fdw` will see it, whatever the transaction's snapshot.
pub struct ForeignServer {
    pub name: String,
    pub owner: Oid,
    options: Vec<(String, String)>,
}

impl ForeignServer {
    pub fn named(name: &str) -> Self {
        // SAFETY: the string outlives the call, and an unknown name is an error.
        Self::read(unsafe { pg_sys::get_foreign_server_oid(text::encode_c(name).as_ptr(), false) })
    }

    pub fn read(oid: Oid) -> Self {
        // SAFETY: an unknown server is an error. Its options are a list of named strings.
        unsafe {
            let server = &*pg_sys::GetForeignServer(oid);
            let option = |it: *mut pg_sys::DefElem| {
                (text::decode_c((*it).defname), text::decode_c(pg_sys::defGetString(it)))
            };
            Self {
                name: text::decode_c(server.servername),
                owner: server.owner,
                options: PgList::from_pg(server.options).iter_ptr().map(option).collect(),
            }
        }
    }

    pub fn option(&self, name: &str) -> Option<String> {
        self.options.iter().find(|(option, _)| option == name).map(|(_, value)| value.clone())
    }
}

/// Attempts `work`, which may write to the catalog even if the transaction is read-only, as `ANALYZE` may.
pub fn attempt_catalog_change(work: impl FnOnce()) -> Result<(), Error> {
    attempt(|| {
        // SAFETY: the end of the subtransaction puts the flag back. A standby still refuses an XID.
        unsafe { pg_sys::XactReadOnly = false };
        work();
    })
}

/// Raises unless the server may be connected to, and returns the real callback that `pick` picks.
///
/// # Safety
/// The caller was called by the server, and owns nothing that an error's jump would skip.
unsafe fn checked<F: Copy>(
    server: impl FnOnce() -> Oid,
    pick: impl FnOnce(FdwRoutine) -> Option<F>,
) -> F {
    let check = || {
        let Wrapped { real, check, .. } = wrapped();
        check(server()).or_raise();
        pick(real).expect("only callbacks that exist are wrapped")
    };
    // SAFETY: the caller's promise.
    unsafe { pgrx_extern_c_guard(check) }
}

fn wrapped() -> Wrapped {
    WRAPPED.get().expect("the handler has run")
}

/// # Safety
/// `table` is an open foreign table.
unsafe fn server_of(table: Relation) -> Oid {
    // SAFETY: the caller's promise.
    unsafe { pg_sys::GetForeignServerIdByRelId((*table).rd_id) }
}

/// # Safety
/// `node` is being initialised.
unsafe fn server_of_scan(node: *mut ForeignScanState) -> Oid {
    // SAFETY: the plan of such a node is a `ForeignScan`.
    unsafe { (*(*node).ss.ps.plan.cast::<pg_sys::ForeignScan>()).fs_server }
}

/// It connects under `use_remote_estimate`, and comes before all other planning.
unsafe extern "C-unwind" fn estimate(root: *mut PlannerInfo, rel: *mut RelOptInfo, table: Oid) {
    // SAFETY: here and below, the arguments are the server's, and are passed on as they came.
    unsafe { checked(|| (*rel).serverid, |real| real.GetForeignRelSize)(root, rel, table) }
}

unsafe extern "C-unwind" fn begin_scan(node: *mut ForeignScanState, flags: c_int) {
    // SAFETY: as above.
    unsafe { checked(|| server_of_scan(node), |real| real.BeginForeignScan)(node, flags) }
}

unsafe extern "C-unwind" fn begin_direct_modify(node: *mut ForeignScanState, flags: c_int) {
    // SAFETY: as above.
    unsafe { checked(|| server_of_scan(node), |real| real.BeginDirectModify)(node, flags) }
}

unsafe extern "C-unwind" fn begin_modify(
    state: *mut ModifyTableState,
    target: *mut ResultRelInfo,
    private: *mut List,
    index: c_int,
    flags: c_int,
) {
    // SAFETY: as above.
    unsafe {
        let real = checked(|| server_of((*target).ri_RelationDesc), |real| real.BeginForeignModify);
        real(state, target, private, index, flags);
    }
}

unsafe extern "C-unwind" fn begin_insert(state: *mut ModifyTableState, target: *mut ResultRelInfo) {
    // SAFETY: as above.
    unsafe {
        let real = checked(|| server_of((*target).ri_RelationDesc), |real| real.BeginForeignInsert);
        real(state, target);
        pgrx_extern_c_guard(|| {
            let Wrapped { real, trigger, .. } = wrapped();
            // The executor asks the same next, and then sends every row through `insert_batch`.
            let size =
                |ask: unsafe extern "C-unwind" fn(_) -> _| pg_guard_ffi_boundary(|| ask(target));
            trigger.hide(state, target, || real.GetForeignModifyBatchSize.map(size) > Some(1));
        });
    }
}

unsafe extern "C-unwind" fn insert_batch(
    state: *mut EState,
    target: *mut ResultRelInfo,
    rows: *mut *mut TupleTableSlot,
    plan_rows: *mut *mut TupleTableSlot,
    count: *mut c_int,
) -> *mut *mut TupleTableSlot {
    // SAFETY: as above. A trigger runs in the same short-lived memory.
    unsafe {
        let real = pgrx_extern_c_guard(|| {
            let Wrapped { real, trigger, .. } = wrapped();
            let memory = (*pg_sys::MakePerTupleExprContext(state)).ecxt_per_tuple_memory;
            PgMemoryContexts::For(memory).switch_to(|_| trigger.apply(target, rows, *count));
            real.ExecForeignBatchInsert.expect("only callbacks that exist are wrapped")
        });
        real(state, target, rows, plan_rows, count)
    }
}

unsafe extern "C-unwind" fn truncate(
    tables: *mut List,
    cascade: DropBehavior::Type,
    restart: bool,
) {
    // SAFETY: as above. The list has one or more open tables, all of one server.
    unsafe {
        let server = || server_of((*(*tables).elements).ptr_value.cast());
        checked(server, |real| real.ExecForeignTruncate)(tables, cascade, restart);
    }
}

/// A refusal only skips the table, so that the usual `ANALYZE` after a restore goes through.
unsafe extern "C-unwind" fn analyze(
    table: Relation,
    sample: *mut AcquireSampleRowsFunc,
    pages: *mut BlockNumber,
) -> bool {
    // SAFETY: as above.
    unsafe {
        let real = pgrx_extern_c_guard(|| {
            let Wrapped { real, check, .. } = wrapped();
            check(server_of(table)).ok().and(real.AnalyzeForeignTable)
        });
        match real {
            Some(real) => real(table, sample, pages),
            None => false,
        }
    }
}

unsafe extern "C-unwind" fn import(
    statement: *mut ImportForeignSchemaStmt,
    server: Oid,
) -> *mut List {
    // SAFETY: as above.
    unsafe { checked(|| server, |real| real.ImportForeignSchema)(statement, server) }
}
