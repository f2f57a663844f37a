//! Showing other extensions a script's new tables as if a client had asked for them.
//!
//! Citus distributes a table that is created in a distributed schema only if the statement is at the
//! top level. To PostgreSQL itself, the level makes no difference to these statements.

use std::cell::Cell;

use pgrx::pg_sys::{NodeTag, ProcessUtilityContext};
use shardid_pg::BackendLocal;

static IS_ACTIVE: BackendLocal<Cell<bool>> = BackendLocal::new(Cell::new(false));

static CONSTRAINT_COMMANDS: BackendLocal<Cell<u64>> = BackendLocal::new(Cell::new(0));

/// Runs `work`, and says whether that ran `SET CONSTRAINTS`, at any depth.
pub fn sets_constraints(work: impl FnOnce()) -> bool {
    let before = CONSTRAINT_COMMANDS.get();
    work();
    CONSTRAINT_COMMANDS.get() != before
}

pub fn creating_tables_at_top_level<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ACTIVE.set(self.0);
        }
    }
    let _restore = Restore(IS_ACTIVE.replace(true));
    work()
}

/// The context that our utility hook passes on. Citus is preloaded, so its hook comes after ours.
pub(super) fn context_for(
    statement: NodeTag,
    context: ProcessUtilityContext::Type,
) -> ProcessUtilityContext::Type {
    if statement == NodeTag::T_ConstraintsSetStmt {
        CONSTRAINT_COMMANDS.set(CONSTRAINT_COMMANDS.get() + 1);
    }
    let places_a_table = matches!(
        statement,
        NodeTag::T_CreateStmt
            | NodeTag::T_CreateTableAsStmt
            | NodeTag::T_CreateForeignTableStmt
            | NodeTag::T_AlterObjectSchemaStmt
    );
    if IS_ACTIVE.get()
        && places_a_table
        && context != ProcessUtilityContext::PROCESS_UTILITY_SUBCOMMAND
    {
        return ProcessUtilityContext::PROCESS_UTILITY_TOPLEVEL;
    }
    context
}
