//! What is checked of the shards before a move changes anything.

use std::collections::BTreeMap;

use pgrx::PgSqlErrorCode::ERRCODE_WARNING;
use shardid_pg::error::Error;
use shardid_pg::subtransaction::attempt;

use super::endpoints::{self, Endpoint};
use super::group::Group;
use super::objects::{self, Contents};
use super::{requirements, schema_copy};
use crate::cluster::routers::route_check;
use crate::cluster::shards::membership;

const OBSTACLES_SHOWN: usize = 20;

pub fn require_movable(planned: &Group) {
    let (source, target) = endpoints::both(planned);
    requirements::require_all(planned, &source, &target);
    let contents = Contents::read(&source, planned);
    require_no_obstacle(planned, &source, &target, &contents);
    require_self_contained(planned, &source, &target);
    require_sound_expressions(planned, &source, &contents);
    membership::send_map(planned.target(), &target);
    rehearse(planned, &source, &target, &contents);
    warn_of_other_replication(&source, &target, &contents);
}

fn require_no_obstacle(planned: &Group, source: &Endpoint, target: &Endpoint, contents: &Contents) {
    const MONEY: &str = "
        SELECT CASE WHEN reset_val ~ '^(C|POSIX)([.]|$)' THEN 'C' ELSE split_part(reset_val, '.', 1) END
        FROM pg_settings WHERE name = 'lc_monetary'";
    let [here, there] = [source, target].map(|server| server.row::<String>(MONEY, &[]));
    let parameters = [&contents.parameters()[..], &[(here != there).into()]].concat();
    let obstacles: Vec<(String, String)> = source.rows(include_str!("obstacles.sql"), &parameters);
    if let Some(((problem, remedy), others)) = obstacles.split_first() {
        let error = planned.refusal(problem).hint(remedy);
        let others: Vec<String> =
            others.iter().take(OBSTACLES_SHOWN).map(|(it, _)| format!("Also: {it}.")).collect();
        if others.is_empty() { error } else { error.detail(others.join("\n")) }.raise();
    }
}

fn require_self_contained(planned: &Group, source: &Endpoint, target: &Endpoint) {
    for schema in planned.shards().iter().map(|shard| shard.schema_name()) {
        if let Some(dependency) = objects::outside_dependency(source, &schema) {
            planned
                .refusal(&dependency)
                .hint("It would go on using the old copy. Drop it, or point it at a router.")
                .raise();
        }
        if target.holds("SELECT to_regnamespace($1) IS NOT NULL", &[(&schema).into()]) {
            planned
                .refusal(&format!("schema {schema} already exists there"))
                .hint("It is not the shard. Rename it or drop it.")
                .raise();
        }
    }
}

/// A check that reads the clock may no longer hold, and a function may need a `search_path`.
fn require_sound_expressions(planned: &Group, source: &Endpoint, contents: &Contents) {
    let parameters = [&contents.parameters()[..], &[route_check::PREFIX.into()]].concat();
    for (what, query) in
        source.rows::<(String, String)>(include_str!("expressions.sql"), &parameters)
    {
        match attempt(|| source.holds(&query, &[])) {
            Ok(false) => {}
            Ok(true) => planned
                .refusal(&format!("{what} no longer holds for some of its rows"))
                .hint("The target would turn them away. In a migration, drop it and add it again as NOT VALID.")
                .raise(),
            Err(error) => planned
                .refusal(&format!("{what} fails as replication would run it"))
                .detail(error.summary())
                .hint("Replication has no search_path. Declare each function with SET search_path FROM CURRENT.")
                .raise(),
        }
    }
}

/// Finds what the target lacks, such as a role or an extension, or has in another form.
fn rehearse(planned: &Group, source: &Endpoint, target: &Endpoint, contents: &Contents) {
    const HINT: &str = "Give the target what the shard uses. For what all servers share, there is shardid.migrate_servers.";
    let print_alike = source.major_version() == target.major_version();
    let shared = |server: &Endpoint, contents: &Contents| -> BTreeMap<String, String> {
        let parameters = [&contents.parameters()[..], &[print_alike.into()]].concat();
        server.rows(include_str!("shared_objects.sql"), &parameters).into_iter().collect()
    };
    let script = schema_copy::read(planned, source, target, contents);
    target.run("BEGIN");
    schema_copy::restore(
        planned,
        target,
        &[script.tables, script.keys, script.rest].concat(),
        HINT,
    );
    let there = shared(target, &Contents::read(target, planned));
    target.run("ROLLBACK");
    for (name, definition) in shared(source, contents) {
        if there.get(&name).is_some_and(|other| *other != definition) {
            planned.refusal(&format!("{name} is not the same there")).hint(HINT).raise();
        }
    }
}

fn warn_of_other_replication(source: &Endpoint, target: &Endpoint, contents: &Contents) {
    const OF_SOURCE: &str = "
        SELECT format('publication %I', pubname) FROM pg_publication_tables
        WHERE schemaname IN (SELECT nspname FROM pg_namespace WHERE oid = ANY ($1::oid[]))
        UNION
        SELECT format('subscription %I', subname) FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid
        WHERE srrelid = ANY ($2::oid[])";
    const OF_TARGET: &str = "SELECT quote_ident(pubname) FROM pg_publication WHERE puballtables";
    let (from, to) = (&source.name, &target.name);
    for name in source.rows::<String>(OF_SOURCE, &contents.parameters()) {
        Error::new(ERRCODE_WARNING, format!("{name} on server \"{from}\" will not follow the tables that move"))
            .hint(format!("Set it up on server \"{to}\" too. One for all tables also carries the move's own, named shardid_move_..."))
            .warn();
    }
    for name in target.rows::<String>(OF_TARGET, &[]) {
        Error::new(
            ERRCODE_WARNING,
            format!(
                "publication {name} on server \"{to}\" will send the rows that move as new ones"
            ),
        )
        .hint("It is for all tables, so it also carries the move's own, named shardid_move_...")
        .warn();
    }
}
