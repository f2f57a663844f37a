//! Making a script that shares its transaction end as if it had one, and a session, to itself.
//!
//! A batch of shards commits together, and `create_shard` cannot commit at all. So after each script
//! its deferred triggers fire, and its temporary objects, cursors and prepared statements go.

use std::ffi::CStr;

use pgrx::PgSqlErrorCode::ERRCODE_OBJECT_IN_USE;
use shardid_pg::error::{Error, OrRaise};
use shardid_pg::plan::PlanCache;
use shardid_pg::row::FromRow;
use shardid_pg::settings::{self, SAFE_SEARCH_PATH};
use shardid_pg::subtransaction::attempt_catching_cancels;
use shardid_pg::value::Value;
use shardid_pg::{BackendLocal, context, spi};

use crate::pg::script_end::{ConstraintModes, UncommittedEnumValues, has_pending_triggers};
use crate::pg::utility;

/// Runs a script that works in `schema`. Its settings must last until this returns, as for a commit.
pub fn run(schema: &str, script: impl FnOnce()) {
    let before = clearing_commands();
    let waiting = if context::is_in_transaction_block() {
        tables_with_pending_triggers()
    } else {
        Vec::new()
    };
    let outcome = attempt_catching_cancels(|| {
        let modes = ConstraintModes::save();
        let has_set_modes = utility::sets_constraints(script);
        // Naming the constraints leaves the caller's own checks deferred, so it comes first.
        match deferred_constraints(schema).filter(|_| !has_set_modes) {
            Some(names) if names.is_empty() => {}
            Some(names) => spi::run(
                &format!("SET CONSTRAINTS {names} IMMEDIATE; SET CONSTRAINTS {names} DEFERRED"),
                &[],
            ),
            None => {
                require_no_trigger_of_the_caller(&waiting);
                modes.check_all_and_restore();
            }
        }
    });
    // A prepared statement outlasts even a failure.
    for command in clearing_commands().iter().filter(|it| !before.contains(it)) {
        let quietly = [SAFE_SEARCH_PATH, (c"client_min_messages", c"warning")];
        settings::with(&quietly, || spi::run(command, &[]));
    }
    outcome.or_raise();
}

/// Putting the modes back would make it fire again at the commit.
fn require_no_trigger_of_the_caller(waiting: &[String]) {
    if let Some(table) = waiting.first() {
        Error::new(ERRCODE_OBJECT_IN_USE, format!("table {table} has pending trigger events"))
            .detail("The script uses SET CONSTRAINTS, or has two constraints of one name, so they would fire twice.")
            .hint("Commit first.")
            .raise();
    }
}

/// The tables for which the caller's transaction has deferred a trigger.
fn tables_with_pending_triggers() -> Vec<String> {
    const WRITTEN: &str = "
        SELECT DISTINCT relation::bigint, relation::regclass::text FROM pg_locks JOIN pg_trigger ON tgrelid = relation
        WHERE pid = pg_backend_pid() AND tgdeferrable";
    let is_pending = |oid: i64| u32::try_from(oid).is_ok_and(|it| has_pending_triggers(it.into()));
    let written: Vec<(i64, String)> = look_up(WRITTEN, &[]);
    written.into_iter().filter(|it| is_pending(it.0)).map(|it| it.1).collect()
}

/// Runs a script of the history of the new shard in `schema`, so that the next can use the enum values that it adds.
pub fn committing_enum_values(schema: &str, script: impl FnOnce()) {
    const ADDED_TO_AN_OLDER_TYPE: &str = "
        SELECT true FROM pg_namespace n, LATERAL (
            SELECT FROM pg_depend JOIN pg_type t ON t.oid = objid JOIN pg_enum e ON enumtypid = objid
            WHERE (refclassid, refobjid, classid) = (n.tableoid, n.oid, 'pg_type'::regclass)
              AND age(e.xmin) <= 0 AND (nspname <> $1 OR age(t.xmin) > 0) LIMIT 1) AS added
        WHERE nspname = $1 OR NOT starts_with(nspname, 'shard_')";
    let before = UncommittedEnumValues::now();
    script();
    if before.have_grown() && look_up::<bool>(ADDED_TO_AN_OLDER_TYPE, &[schema.into()]).is_empty() {
        before.allow_later_ones();
    }
}

/// A command for each thing that the session has, in an order in which they can run.
fn clearing_commands() -> Vec<String> {
    const COMMANDS: &str = "
        SELECT command FROM (
            SELECT 1, format('CLOSE %I', name) FROM pg_cursors WHERE name <> ''
            UNION ALL
            SELECT 2, format('DEALLOCATE %I', name) FROM pg_prepared_statements WHERE from_sql
            UNION ALL
            SELECT CASE type WHEN 'table' THEN 3 ELSE 4 END, format('DROP %s IF EXISTS %s CASCADE', type, identity)
            FROM pg_depend, pg_identify_object(classid, objid, 0)
            WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, pg_my_temp_schema())
              AND classid IN ('pg_class'::regclass, 'pg_proc'::regclass, 'pg_type'::regclass)
        ) AS commands (place, command) ORDER BY place";
    look_up(COMMANDS, &[])
}

/// A list of the schema's constraints that are initially deferred. `None` if another shares a name with one.
fn deferred_constraints(schema: &str) -> Option<String> {
    const NAMES: &str = "
        SELECT format('%I.%I', $1, conname), bool_and(condeferred) FROM pg_constraint
        WHERE conrelid = ANY (ARRAY(
            SELECT objid FROM pg_depend
            WHERE (refclassid, refobjid, classid) = ('pg_namespace'::regclass, to_regnamespace($1), 'pg_class'::regclass)))
        GROUP BY conname HAVING bool_or(condeferred)";
    let found: Vec<(String, bool)> = look_up(NAMES, &[schema.into()]);
    let names: Option<Vec<String>> =
        found.into_iter().map(|(name, is_clear)| is_clear.then_some(name)).collect();
    Some(names?.join(", "))
}

/// The plan is kept while the catalogs grow, so it must use their indexes from the start.
fn look_up<R: FromRow>(sql: &str, parameters: &[Value]) -> Vec<R> {
    const BY_INDEX: [(&CStr, &CStr); 3] =
        [SAFE_SEARCH_PATH, (c"enable_seqscan", c"off"), (c"jit", c"off")];
    static PLANS: BackendLocal<PlanCache> = BackendLocal::new(PlanCache::new());
    settings::with(&BY_INDEX, || PLANS.query(sql, parameters))
}
