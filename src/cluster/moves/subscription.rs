//! The move's subscription, on the target.

use shardid_pg::value::Value;

use super::group::Group;
use crate::cluster::rpc::Connection;

fn named(group: &Group) -> [Value; 1] {
    [group.name().into()]
}

pub fn exists(target: &Connection, group: &Group) -> bool {
    const EXISTS: &str = "
        SELECT true FROM pg_subscription JOIN pg_database d ON d.oid = subdbid WHERE subname = $1 AND datname = current_database()";
    target.holds(EXISTS, &named(group))
}

pub fn enable(target: &Connection, group: &Group) {
    if !target.holds("SELECT subenabled FROM pg_subscription WHERE subname = $1", &named(group)) {
        target.run(&format!("ALTER SUBSCRIPTION {} ENABLE", group.name()));
    }
}

/// Parted from its slot, a subscription can be dropped whether or not the source answers. With a port
/// that is not valid it does not even try, where it could wait for ever to drop a table's slot.
pub fn remove(target: &Connection, group: &Group) {
    if exists(target, group) {
        let name = group.name();
        target.run(&format!(
            "ALTER SUBSCRIPTION {name} DISABLE; ALTER SUBSCRIPTION {name} SET (slot_name = NONE);
             ALTER SUBSCRIPTION {name} CONNECTION 'port=0'"
        ));
        target.run(&format!("DROP SUBSCRIPTION {name}"));
    }
}

/// A `LIKE` pattern for the slots with which it copies tables.
pub fn sync_slots(target: &Connection, group: &Group) -> String {
    target.row(
        r"SELECT format($$pg\_%s\_sync\_%%\_%s$$, oid, (pg_control_system()).system_identifier)
          FROM pg_subscription WHERE subname = $1",
        &named(group),
    )
}

/// The slots that it cannot go on without.
pub fn slots_needed(target: &Connection, group: &Group) -> Vec<String> {
    target.rows(
        "SELECT format('pg_%s_sync_%s_%s', srsubid, srrelid, (pg_control_system()).system_identifier)
         FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid WHERE subname = $1 AND srsubstate = 'f'
         UNION ALL SELECT $1",
        &named(group),
    )
}

/// How many tables follow the source's changes, and how many there are.
pub fn tables_copied(target: &Connection, group: &Group) -> (i64, i64) {
    target.row(
        "SELECT count(*) FILTER (WHERE srsubstate = 'r'), count(*)
         FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid WHERE subname = $1",
        &named(group),
    )
}

/// Until it is, a beat can overtake the rows of another table.
pub fn is_copied(target: &Connection, group: &Group) -> bool {
    let (ready, all) = tables_copied(target, group);
    ready == all
}

/// `None` on PostgreSQL 14, which does not count them.
pub fn error_count(target: &Connection, group: &Group) -> Option<i64> {
    const COUNT: &str = "SELECT apply_error_count + sync_error_count FROM pg_stat_subscription_stats WHERE subname = $1";
    let are_counted =
        target.holds("SELECT to_regclass('pg_stat_subscription_stats') IS NOT NULL", &[]);
    are_counted.then(|| target.rows(COUNT, &named(group)).pop()).flatten()
}

/// Whether a worker that it needs has run for a second. One that fails lives for less.
pub fn has_steady_worker(target: &Connection, group: &Group) -> bool {
    target.holds(
        "SELECT true FROM pg_stat_subscription JOIN pg_stat_activity USING (pid)
         WHERE subname = $1 AND backend_start < clock_timestamp() - interval '1 s' AND (relid IS NOT NULL
               OR NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubid = subid AND srsubstate IN ('i', 'd', 'f')))
         LIMIT 1",
        &named(group),
    )
}
