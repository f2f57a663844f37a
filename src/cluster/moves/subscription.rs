//! The move's subscription, on the target.

use shardid_pg::value::Value;

use crate::catalog::Move;
use crate::cluster::rpc::Connection;

fn named(current: &Move) -> [Value; 1] {
    [(&current.name).into()]
}

pub fn exists(target: &Connection, current: &Move) -> bool {
    target.holds("SELECT true FROM pg_subscription WHERE subname = $1", &named(current))
}

pub fn enable(target: &Connection, current: &Move) {
    if !target.holds("SELECT subenabled FROM pg_subscription WHERE subname = $1", &named(current)) {
        target.run(&format!("ALTER SUBSCRIPTION {} ENABLE", current.name));
    }
}

/// Parted from its slot, a subscription can be dropped whether or not the source answers.
pub fn remove(target: &Connection, current: &Move) {
    if exists(target, current) {
        let name = &current.name;
        target.run(&format!(
            "ALTER SUBSCRIPTION {name} DISABLE; ALTER SUBSCRIPTION {name} SET (slot_name = NONE)"
        ));
        target.run(&format!("DROP SUBSCRIPTION {name}"));
    }
}

/// A `LIKE` pattern for the slots with which it copies tables.
pub fn sync_slots(target: &Connection, current: &Move) -> String {
    target.row(
        r"SELECT format($$pg\_%s\_sync\_%%\_%s$$, oid, (pg_control_system()).system_identifier)
          FROM pg_subscription WHERE subname = $1",
        &named(current),
    )
}

/// The slots that it cannot go on without.
pub fn slots_needed(target: &Connection, current: &Move) -> Vec<String> {
    target.rows(
        "SELECT format('pg_%s_sync_%s_%s', srsubid, srrelid, (pg_control_system()).system_identifier)
         FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid WHERE subname = $1 AND srsubstate = 'f'
         UNION ALL SELECT $1",
        &named(current),
    )
}

/// How many tables follow the source's changes, and how many there are.
pub fn tables_copied(target: &Connection, current: &Move) -> (i64, i64) {
    target.row(
        "SELECT count(*) FILTER (WHERE srsubstate = 'r'), count(*)
         FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid WHERE subname = $1",
        &named(current),
    )
}

/// Until it is, a beat can overtake the rows of another table.
pub fn is_copied(target: &Connection, current: &Move) -> bool {
    let (ready, all) = tables_copied(target, current);
    ready == all
}

/// `None` on PostgreSQL 14, which does not count them.
pub fn error_count(target: &Connection, current: &Move) -> Option<i64> {
    const COUNT: &str = "SELECT apply_error_count + sync_error_count FROM pg_stat_subscription_stats WHERE subname = $1";
    let are_counted =
        target.holds("SELECT to_regclass('pg_stat_subscription_stats') IS NOT NULL", &[]);
    are_counted.then(|| target.rows(COUNT, &named(current)).pop()).flatten()
}
