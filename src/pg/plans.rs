//! What a statement that is about to run does with partitioned tables that have foreign partitions.

use std::cell::Cell;

use pgrx::pg_sys::{self, LockWaitPolicy, Oid, PlanRowMark, PlannedStmt, RangeTblEntry};
use pgrx::{Internal, is_a};
use shardid_pg::BackendLocal;

/// One mention of a partitioned table.
pub struct Mention {
    pub table: Oid,
    pub is_written: bool,
    /// It has `SKIP LOCKED` or `NOWAIT`.
    pub declines_to_wait: bool,
}

pub struct Plan {
    pub mentions: Vec<Mention>,
    /// How many foreign tables it scans, other than to change their rows.
    pub foreign_reads: usize,
}

static LISTENER: BackendLocal<Cell<fn(&Plan)>> = BackendLocal::new(Cell::new(|_| ()));

/// `listener` is told of each plan that has a foreign table.
pub fn listen(listener: fn(&Plan)) {
    LISTENER.set(listener);
}

pub fn schema_of(table: Oid) -> Oid {
    // SAFETY: an unknown relation has the invalid schema.
    unsafe { pg_sys::get_rel_namespace(table) }
}

/// Whether the planner is asking a function's support function about a call in an `UPDATE`.
pub fn is_planning_update(request: Internal) -> bool {
    let Some(request) = request.unwrap() else { return false };
    let node = request.cast_mut_ptr::<pg_sys::Node>();
    // SAFETY: only the server can pass an `internal`, and to a support function it passes a node,
    // whose tag says which struct it is. Outside a query there is no planner's state.
    unsafe {
        is_a(node, pg_sys::NodeTag::T_SupportRequestSimplify)
            && ((*node.cast::<pg_sys::SupportRequestSimplify>()).root.as_ref())
                .and_then(|root| root.parse.as_ref())
                .is_some_and(|query| query.commandType == pg_sys::CmdType::CMD_UPDATE)
    }
}

/// # Safety
/// `statement` is the planner's.
pub(super) unsafe fn announce(statement: &PlannedStmt) {
    let is = |entry: &RangeTblEntry, kind: u8| {
        entry.rtekind == pg_sys::RTEKind::RTE_RELATION && entry.relkind as u8 == kind
    };
    let is_written = |entry: &RangeTblEntry| entry.rellockmode == pg_sys::RowExclusiveLock as i32;
    // SAFETY: the caller's promise, and these are the types of the two lists.
    let (entries, marks) = unsafe {
        (items::<RangeTblEntry>(statement.rtable), items::<PlanRowMark>(statement.rowMarks))
    };
    let foreign = entries.clone().filter(|entry| is(entry, pg_sys::RELKIND_FOREIGN_TABLE));
    if foreign.clone().next().is_none() {
        return;
    }
    let mention = |(index, entry): (u32, &RangeTblEntry)| Mention {
        table: entry.relid,
        is_written: is_written(entry),
        declines_to_wait: (marks.clone())
            .any(|mark| mark.rti == index && mark.waitPolicy != LockWaitPolicy::LockWaitBlock),
    };
    let partitioned = (1..).zip(entries).filter(|it| is(it.1, pg_sys::RELKIND_PARTITIONED_TABLE));
    LISTENER.get()(&Plan {
        mentions: partitioned.map(mention).collect(),
        foreign_reads: foreign.filter(|entry| !is_written(entry)).count(),
    });
}

/// # Safety
/// `list` is null, or a list of pointers to `T` that outlives `'a`.
unsafe fn items<'a, T: 'a>(list: *const pg_sys::List) -> impl Iterator<Item = &'a T> + Clone {
    // SAFETY: the caller's promise.
    let length = unsafe { list.as_ref() }.map_or(0, |list| list.length as usize);
    // SAFETY: the same, and the index is within the list.
    (0..length).map(move |index| unsafe { &*(*(*list).elements.add(index)).ptr_value.cast::<T>() })
}
