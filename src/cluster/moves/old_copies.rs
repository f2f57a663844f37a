//! What a move leaves on its source. The gates stay on it, so it can never be written to.

use pgrx::PgSqlErrorCode::ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST;
use shardid_core::id::Shard;

use super::Move;
use crate::catalog::ACTIVE;
use crate::cluster::node::Node;
use crate::cluster::servers;
use crate::error::Error;
use crate::spi::{self, quote_identifier, quote_literal};

/// Puts the source's copy out of reach, and returns its new name.
pub fn retire(current: &Move, source: &Node) -> String {
    let (shard, schema) = (current.shard, current.shard.schema_name());
    let old_copy = format!("{schema}_moved_{}", current.id);
    if current.has_sentinel(source) {
        let grantees = source.items(&format!(
            "SELECT DISTINCT coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS item
             FROM pg_namespace, aclexplode(coalesce(nspacl, acldefault('n', nspowner))) WHERE nspname = '{schema}'"
        ));
        let revokes: String = grantees
            .iter()
            .map(|role| format!("; REVOKE ALL ON SCHEMA {old_copy} FROM {role} CASCADE"))
            .collect();
        source.run(&format!(
            "UPDATE shardid.shard_map SET server = {}, state = '{ACTIVE}' WHERE shard = {shard};
             DELETE FROM shardid.shard_versions WHERE shard = {shard};
             ALTER SCHEMA {schema} RENAME TO {old_copy}{revokes}",
            quote_literal(servers::name_abroad(&current.target))
        ));
    }
    old_copy
}

/// Drops one old copy of this shard, or of any, and says whether there was one.
pub fn drop_one(shard: Option<Shard>) -> bool {
    let is_due = |it: &Move| it.old_copy.is_some() && shard.is_none_or(|shard| shard == it.shard);
    let Some(done) = Move::all().into_iter().find(is_due) else { return false };
    let (source, schema) =
        (Node::connect(&done.source), done.old_copy.as_deref().unwrap_or_default());
    if source.holds(&format!("to_regnamespace({}) IS NOT NULL", quote_literal(schema))) {
        if let Some(dependency) = done.outside_dependency(&source, schema) {
            Error::new(
                ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
                format!("cannot drop schema {schema} on server \"{}\": {dependency}", done.source),
            )
            .raise();
        }
        source.run(&format!("DROP SCHEMA {} CASCADE", quote_identifier(schema)));
    }
    pgrx::notice!("dropped schema {schema} on server \"{}\"", done.source);
    done.note("old_copy", None);
    true
}

pub fn forget_on(server: &str) {
    spi::run("UPDATE shardid.move_journal SET old_copy = NULL WHERE source = $1", &[server.into()]);
}
