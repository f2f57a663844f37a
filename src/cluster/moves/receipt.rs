//! The target's own record of its copy. It commits with the work that it records.

use super::endpoints::Endpoint;
use super::group::Group;
use super::{objects, waits};

pub fn table(group: &Group) -> String {
    format!("{}_receipt", group.sentinel())
}

pub fn exists(target: &Endpoint, group: &Group) -> bool {
    objects::has_table(target, &table(group))
}

/// `fingerprint` is of the schemas that were copied.
pub fn create(target: &Endpoint, group: &Group, fingerprint: i64) {
    let table = table(group);
    target.run(&format!(
        "CREATE TABLE {table} (fingerprint bigint PRIMARY KEY, is_built boolean, verified_at timestamptz);
         INSERT INTO {table} VALUES ('{fingerprint}', false)"
    ));
}

pub fn require_fingerprint(target: &Endpoint, group: &Group, fingerprint: i64) {
    let query = format!("SELECT fingerprint = $1 FROM {}", table(group));
    if !target.holds(&query, &[fingerprint.into()]) {
        group.spoilt("its definitions were altered during the move").raise();
    }
}

pub fn is_built(target: &Endpoint, group: &Group) -> bool {
    target.holds(&format!("SELECT is_built FROM {}", table(group)), &[])
}

pub fn note_built(target: &Endpoint, group: &Group) {
    target.run(&format!("UPDATE {} SET is_built = true", table(group)));
}

pub fn note_verified(target: &Endpoint, group: &Group) {
    target.run(&format!("UPDATE {} SET verified_at = clock_timestamp()", table(group)));
}

/// A snapshot from before the copy was complete would find the shards empty, or half full.
pub fn outwait_older_snapshots(target: &Endpoint, group: &Group) {
    let older = format!(
        "SELECT ARRAY(SELECT pid::bigint FROM pg_stat_activity, {} WHERE xact_start < verified_at
                      AND backend_xmin IS NOT NULL AND backend_type = 'client backend' AND datname = current_database())",
        table(group)
    );
    waits::outwait(target, &older, "give up a snapshot that is older than the copy");
}
