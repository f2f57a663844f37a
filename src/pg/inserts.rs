//! Hooks that tell when a statement that inserts rows begins and ends, and show `plans` each plan.
//!
//! They see every statement of the connection, so they call the next hook with no guard: an error
//! jumps over their frames, which own nothing, and reaches the client untouched.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};

use pgrx::pg_sys::{
    self, CmdType, Datum, DestReceiver, DiscardMode, FunctionCallInfo, NodeTag, ParamListInfo,
    PlannedStmt, ProcessUtilityContext, QueryCompletion, QueryDesc, QueryEnvironment, SubXactEvent,
    XactEvent,
};
use pgrx::{is_a, pg_guard};
use shardid_pg::BackendLocal;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// `INSERT`, `MERGE`, or any statement with a data-modifying `WITH`.
    Query,
    Copy,
}

/// The library may be loaded in the middle of a statement. Then a `Query` ends without having
/// begun, and a `Copy` does neither.
#[derive(Clone, Copy)]
pub enum Event {
    Begin(Kind),
    /// Its `AFTER` triggers have run.
    End,
    /// Any statement is about to begin, or the transaction to commit.
    Boundary,
    /// What began at this nesting level or a deeper one has failed.
    Abort(Level),
    /// `DISCARD ALL` or `DISCARD SEQUENCES`.
    Discard,
}

/// How deep in subtransactions something runs.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Level(c_int);

struct Chain {
    listener: Cell<fn(Event)>,
    start: Cell<pg_sys::ExecutorStart_hook_type>,
    end: Cell<pg_sys::ExecutorEnd_hook_type>,
    utility: Cell<pg_sys::ProcessUtility_hook_type>,
}

static CHAIN: BackendLocal<Chain> = BackendLocal::new(Chain {
    listener: Cell::new(|_| ()),
    start: Cell::new(None),
    end: Cell::new(None),
    utility: Cell::new(None),
});

/// The depth of the trigger that is working for its statement, or 0.
static EXEMPT_DEPTH: BackendLocal<Cell<usize>> = BackendLocal::new(Cell::new(0));

// Declared again to skip pgrx's guard.
unsafe extern "C-unwind" {
    fn standard_ExecutorStart(query: *mut QueryDesc, flags: c_int);
    fn standard_ExecutorEnd(query: *mut QueryDesc);
    fn standard_ProcessUtility(
        statement: *mut PlannedStmt,
        text: *const c_char,
        is_read_only: bool,
        context: ProcessUtilityContext::Type,
        parameters: ParamListInfo,
        environment: *mut QueryEnvironment,
        destination: *mut DestReceiver,
        completion: *mut QueryCompletion,
    );
    fn pg_trigger_depth(unused: FunctionCallInfo) -> Datum;
    fn CopyFromErrorCallback(state: *mut c_void);
}

/// Call it once.
pub fn listen(listener: fn(Event)) {
    CHAIN.listener.set(listener);
    // SAFETY: each hook calls the one it replaces, and a library is never unloaded.
    unsafe {
        CHAIN.start.set((&raw mut pg_sys::ExecutorStart_hook).replace(Some(start)));
        CHAIN.end.set((&raw mut pg_sys::ExecutorEnd_hook).replace(Some(end)));
        CHAIN.utility.set((&raw mut pg_sys::ProcessUtility_hook).replace(Some(utility)));
        pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut());
        pg_sys::RegisterSubXactCallback(Some(on_subtransaction), std::ptr::null_mut());
    }
}

pub fn level() -> Level {
    // SAFETY: no precondition.
    Level(unsafe { pg_sys::GetCurrentTransactionNestLevel() })
}

#[inline]
pub fn is_in_trigger() -> bool {
    trigger_depth() != EXEMPT_DEPTH.get()
}

/// Runs `work` as if the statement that fired this trigger were running it.
pub fn as_part_of_statement<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            EXEMPT_DEPTH.set(self.0);
        }
    }
    // At any greater depth, the statement is itself in a trigger.
    let _restore = Restore(EXEMPT_DEPTH.replace(1));
    work()
}

#[inline]
fn trigger_depth() -> usize {
    // SAFETY: it returns a variable, and ignores its argument.
    unsafe { pg_trigger_depth(std::ptr::null_mut()) }.value()
}

/// Whether a `COPY FROM` is reading rows, which it shows by its entry in the context of errors.
pub fn is_copying() -> bool {
    let of_copy: unsafe extern "C-unwind" fn(*mut c_void) = CopyFromErrorCallback;
    // SAFETY: each entry lives in the frame of one of our callers.
    let innermost = unsafe { pg_sys::error_context_stack.as_ref() };
    // SAFETY: the same.
    std::iter::successors(innermost, |entry| unsafe { entry.previous.as_ref() })
        .any(|entry| entry.callback.is_some_and(|it| std::ptr::fn_addr_eq(it, of_copy)))
}

/// Whether the statement that the client itself sent is a `COPY`.
pub fn client_sent_copy() -> bool {
    // SAFETY: the active portal outlives what it runs.
    unsafe { pg_sys::ActivePortal.as_ref() }
        .is_some_and(|portal| portal.commandTag == pg_sys::CommandTag::CMDTAG_COPY)
}

fn tell(event: Event) {
    // SAFETY: callers are called by the server, and own nothing that an error's jump would skip.
    unsafe { pg_sys::panic::pgrx_extern_c_guard(|| CHAIN.listener.get()(event)) }
}

fn inserts(query: &QueryDesc, flags: c_int) -> bool {
    match query.operation {
        _ if flags & pg_sys::EXEC_FLAG_EXPLAIN_ONLY as c_int != 0 => false,
        CmdType::CMD_INSERT => true,
        #[cfg(not(feature = "pg14"))]
        CmdType::CMD_MERGE => true,
        // SAFETY: whatever reaches the executor has a plan.
        _ => unsafe { (*query.plannedstmt).hasModifyingCTE },
    }
}

/// Citus evaluates defaults while the executor starts, so a statement begins before that.
unsafe extern "C-unwind" fn start(query: *mut QueryDesc, flags: c_int) {
    tell(Event::Boundary);
    // SAFETY: the arguments are the server's, and are passed on as they came.
    unsafe {
        pg_sys::panic::pgrx_extern_c_guard(|| super::plans::announce(&*(*query).plannedstmt));
        if inserts(&*query, flags) {
            tell(Event::Begin(Kind::Query));
        }
        CHAIN.start.get().unwrap_or(standard_ExecutorStart)(query, flags);
    }
}

/// A statement that writes ends at once, however few of its rows are fetched. The hook before
/// this one would not do: an unread `WITH` runs within it, and may be what loads the library.
unsafe extern "C-unwind" fn end(query: *mut QueryDesc) {
    // SAFETY: the argument is the server's, and is read before its state is freed.
    unsafe {
        let has_run = inserts(&*query, (*(*query).estate).es_top_eflags);
        CHAIN.end.get().unwrap_or(standard_ExecutorEnd)(query);
        if has_run {
            tell(Event::End);
        }
    }
}

#[allow(clippy::too_many_arguments)]
unsafe extern "C-unwind" fn utility(
    statement: *mut PlannedStmt,
    text: *const c_char,
    is_read_only: bool,
    context: ProcessUtilityContext::Type,
    parameters: ParamListInfo,
    environment: *mut QueryEnvironment,
    destination: *mut DestReceiver,
    completion: *mut QueryCompletion,
) {
    tell(Event::Boundary);
    // SAFETY: a node is cast to the type that its tag names, and read before the statement can
    // free it. The arguments are passed on as they came.
    unsafe {
        let node = (*statement).utilityStmt;
        let copies = is_a(node, NodeTag::T_CopyStmt) && (*node.cast::<pg_sys::CopyStmt>()).is_from;
        let discards = is_a(node, NodeTag::T_DiscardStmt)
            && matches!(
                (*node.cast::<pg_sys::DiscardStmt>()).target,
                DiscardMode::DISCARD_ALL | DiscardMode::DISCARD_SEQUENCES
            );
        let context = super::utility::context_for((*node).type_, context);
        if copies {
            tell(Event::Begin(Kind::Copy));
        }
        CHAIN.utility.get().unwrap_or(standard_ProcessUtility)(
            statement,
            text,
            is_read_only,
            context,
            parameters,
            environment,
            destination,
            completion,
        );
        if copies {
            tell(Event::End);
        } else if discards {
            tell(Event::Discard);
        }
    }
}

#[pg_guard]
extern "C-unwind" fn on_transaction(event: XactEvent::Type, _argument: *mut c_void) {
    match event {
        XactEvent::XACT_EVENT_PRE_COMMIT => CHAIN.listener.get()(Event::Boundary),
        XactEvent::XACT_EVENT_ABORT => CHAIN.listener.get()(Event::Abort(Level(0))),
        _ => {}
    }
}

#[pg_guard]
extern "C-unwind" fn on_subtransaction(
    event: SubXactEvent::Type,
    _own: pg_sys::SubTransactionId,
    _parent: pg_sys::SubTransactionId,
    _argument: *mut c_void,
) {
    if event == SubXactEvent::SUBXACT_EVENT_ABORT_SUB {
        CHAIN.listener.get()(Event::Abort(level()));
    }
}
