//! Noticing that a script reaches outside its shard, where it cannot do the same for each.

use std::collections::HashSet;

use pgrx::PgSqlErrorCode::ERRCODE_WARNING;
use shardid_pg::error::Error;

use super::hints;
use crate::cluster::rpc::Connection;

/// A catalog and a row of it.
type Object = (i64, i64);

/// What a server had before a script first ran there.
pub struct Before<'a> {
    server: &'a Connection,
    objects: HashSet<Object>,
    temporary_tables: Vec<String>,
}

impl<'a> Before<'a> {
    pub fn on(server: &'a Connection) -> Self {
        Self { server, objects: objects(server), temporary_tables: temporary_tables_in_use(server) }
    }

    pub fn warn_of_changes(self, migration: &str) {
        let now = objects(self.server);
        let new: Vec<Object> = now.difference(&self.objects).copied().collect();
        if let Some((catalog, row)) = new.iter().min_by_key(|(_, row)| row) {
            let describe = "SELECT pg_describe_object($1::oid, $2::oid, 0)";
            let first: Option<String> =
                self.server.row(describe, &[(*catalog).into(), (*row).into()]);
            let others =
                if new.len() > 1 { format!(" and {} more", new.len() - 1) } else { String::new() };
            let message = format!(
                "migration \"{migration}\" created {}{others} outside the shards",
                first.unwrap_or_default()
            );
            Error::new(ERRCODE_WARNING, message)
                .detail("All shards of a server share that, and it is bound to the first of them, as is any next_id() in it. A server with no shards does not get it.")
                .hint(hints::SHARED)
                .warn();
        }
        if !self.objects.is_subset(&now) {
            let message = format!("migration \"{migration}\" dropped something outside the shards");
            Error::new(ERRCODE_WARNING, message)
                .detail("A name that a shard lacks falls through to schema public, even in DROP ... IF EXISTS.")
                .hint(hints::SHARED)
                .warn();
        }
        let used = temporary_tables_in_use(self.server);
        if let Some(table) = used.iter().find(|it| !self.temporary_tables.contains(it)) {
            let message =
                format!("migration \"{migration}\" used this connection's temporary table {table}");
            Error::new(ERRCODE_WARNING, message)
                .detail("Other servers, and shards that are created later, do not have it.")
                .hint("If the script meant a table of the shard or one of its own, it has missed that. Migrate on a new connection.")
                .warn();
        }
    }
}

fn objects(server: &Connection) -> HashSet<Object> {
    const OBJECTS: &str = "
        SELECT classid::bigint, objid::bigint FROM pg_namespace n, LATERAL (
            SELECT n.tableoid AS classid, n.oid AS objid
            UNION ALL
            SELECT classid, objid FROM pg_depend WHERE (refclassid, refobjid, deptype) = (n.tableoid, n.oid, 'n')
            OFFSET 0) AS objects
        WHERE nspname !~ '^(pg_|shard_[0-9]{4}|(information_schema|shardid|sharded|sharded_parts)$)'";
    server.rows(OBJECTS, &[]).into_iter().collect()
}

/// Those that a script made are gone by the time that it has run.
fn temporary_tables_in_use(server: &Connection) -> Vec<String> {
    const LOCKED: &str = "
        SELECT quote_ident(relname) FROM pg_locks JOIN pg_class c ON c.oid = relation
        WHERE pg_my_temp_schema() <> 0 AND pid = pg_backend_pid() AND relnamespace = pg_my_temp_schema() AND relkind <> 'i'";
    server.rows(LOCKED, &[])
}
