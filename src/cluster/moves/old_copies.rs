//! What a move leaves on its source. The gates stay on it, so it can never be written to.

use pgrx::PgSqlErrorCode::ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST;
use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;
use shardid_pg::error::Error;
use shardid_pg::spi::{self, quote_identifier, quote_literal};

use super::endpoints::Endpoint;
use super::group::Group;
use super::objects;
use super::waits::{self, Excludes};
use crate::catalog::Move;
use crate::cluster::rpc::Connection;

pub(super) fn name(member: &Move) -> String {
    format!("{}_moved_{}", member.shard.schema_name(), member.id)
}

/// Puts the source's copies out of reach.
pub(super) fn retire(group: &Group, source: &Connection) {
    if objects::has_sentinel(source, group) {
        source.run(&group.members.iter().map(|it| retirement(it, source)).collect::<String>());
    }
}

/// An old copy's foreign key would keep a lookup table's rows from being deleted.
pub(super) fn release_lookup_tables(group: &Group, source: &Endpoint) {
    const KEYS: &str = "
        SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname), ARRAY[conrelid, confrelid]::bigint[]
        FROM pg_constraint JOIN pg_class lookup ON lookup.oid = confrelid
        WHERE connamespace = to_regnamespace($1) AND contype = 'f' AND conparentid = 0 AND relnamespace <> connamespace";
    for member in &group.members {
        for (drop, tables) in source.rows::<(String, Vec<i64>)>(KEYS, &[(&name(member)).into()]) {
            waits::run_locking(source, &tables, Excludes::Everyone, &drop);
        }
    }
}

fn retirement(member: &Move, source: &Connection) -> String {
    let (shard, schema, old_copy) = (member.shard, member.shard.schema_name(), name(member));
    let grantees: Vec<String> = source.rows(
        "SELECT DISTINCT coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC')
         FROM pg_namespace, aclexplode(coalesce(nspacl, acldefault('n', nspowner))) WHERE nspname = $1",
        &[(&schema).into()],
    );
    let revoke = |role: &String| format!("REVOKE ALL ON SCHEMA {old_copy} FROM {role} CASCADE;");
    format!(
        "UPDATE shardid.shard_map SET server = {}, state = '{}' WHERE shard = {shard};
         DELETE FROM shardid.shard_versions WHERE shard = {shard};
         ALTER SCHEMA {schema} RENAME TO {old_copy}; {}",
        quote_literal(member.target.on_data_server()),
        ShardState::Active,
        grantees.iter().map(revoke).collect::<String>()
    )
}

/// Drops one old copy of this shard, or of any, and says whether there was one.
pub fn drop_one(shard: Option<Shard>) -> bool {
    let is_due = |it: &Move| it.old_copy.is_some() && shard.is_none_or(|shard| shard == it.shard);
    let Some(done) = Move::all().into_iter().find(is_due) else { return false };
    let (source, schema) =
        (Connection::separate(&done.source), done.old_copy.as_deref().unwrap_or_default());
    if source.holds("SELECT to_regnamespace($1) IS NOT NULL", &[schema.into()]) {
        if let Some(dependency) = objects::outside_dependency(&source, schema) {
            Error::new(
                ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
                format!("cannot drop schema {schema} on server \"{}\": {dependency}", done.source),
            )
            .raise();
        }
        source.run_with_lock_retry(
            schema,
            &format!("DROP SCHEMA {} CASCADE", quote_identifier(schema)),
        );
    }
    pgrx::notice!("dropped schema {schema} on server \"{}\"", done.source);
    done.set_old_copy(None);
    true
}

pub(super) fn forget_on(server: &ServerName) {
    let on_it = Move::all().into_iter().filter(|it| it.source == *server);
    let schemas: Vec<String> = on_it.filter_map(|it| it.old_copy).collect();
    if !schemas.is_empty() {
        let schemas = schemas.join(", ");
        pgrx::warning!("server \"{server}\" keeps old copies, for you to drop there: {schemas}");
    }
    let forget = "UPDATE shardid.move_journal SET old_copy = NULL WHERE source = $1";
    spi::run(forget, &[server.as_str().into()]);
}
