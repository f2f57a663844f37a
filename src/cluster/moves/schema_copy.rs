//! Giving the target the source's schemas as `pg_dump` finds them.

use shardid_core::key;
use shardid_pg::subtransaction::attempt;

use super::dump::Script;
use super::endpoints::Endpoint;
use super::group::Group;
use super::objects::Contents;
use crate::cluster::rpc::{calls, foreign};

/// What `pg_dump`'s scripts open with, beyond the settings of an endpoint.
const RESTORING: &str = "
    SET LOCAL search_path = ''; SET LOCAL check_function_bodies = off; SET LOCAL xmloption = content;
    SET LOCAL default_tablespace = '';";

/// The source's schemas as they are now.
pub fn read(group: &Group, source: &Endpoint, target: &Endpoint, contents: &Contents) -> Script {
    const KEYS: &str = "
        SELECT coalesce((SELECT concat_ws(' ', tableoid, oid) FROM pg_constraint
                         WHERE (conrelid, conindid) = (indrelid, indexrelid) AND contype IN ('p', 'u')),
                        concat_ws(' ', 'pg_class'::regclass::oid, indexrelid))
        FROM pg_index JOIN pg_class t ON t.oid = indrelid
        WHERE indrelid = ANY ($2::oid[]) AND relkind = 'r' AND (indisprimary OR indisreplident)";
    const GATES: &str = "
        SELECT concat_ws(' ', tableoid, oid) FROM pg_trigger WHERE tgrelid = ANY ($2::oid[]) AND tgfoid = 'shardid.gate'::regproc";
    let [keys, gates] = [KEYS, GATES].map(|query| source.rows(query, &contents.parameters()));
    let (connection, password) = way_to_source(source);
    // pg_dump reads no server newer than itself, and writes best for its own.
    let runner = if target.major_version() >= source.major_version() { target } else { source };
    let call = calls::dump(&connection, password.as_deref(), &group.shards(), &keys, &gates);
    let (tables, keys, rest) = runner.call(&call);
    Script { tables, keys, rest }
}

/// A connection string that has no secret, and the password.
fn way_to_source(source: &Endpoint) -> (String, Option<String>) {
    let mut options =
        source.options("-c standard_conforming_strings=on -c lc_monetary=C -c timezone=UTC");
    let password = options.iter().rfind(|(name, _)| name == "password").map(|it| it.1.clone());
    options.retain(|(name, _)| !name.ends_with("password"));
    (foreign::join_options(&options), password)
}

pub fn fingerprint(script: &Script) -> i64 {
    key::of([&script.tables, &script.keys, &script.rest].map(String::as_str).concat().as_bytes())
}

/// Runs part of a script, inside a transaction that is open on the target.
pub fn restore(group: &Group, target: &Endpoint, part: &str, hint: &str) {
    // The script grants what a new object lacks, and takes no default privileges into account.
    let defaults: Vec<(String, String)> = target.rows(include_str!("default_privileges.sql"), &[]);
    let suspend: String = defaults.iter().map(|it| it.0.as_str()).collect();
    let resume: String = defaults.iter().rev().map(|it| it.1.as_str()).collect();
    let script = format!(
        "{RESTORING} {suspend}\n{part}\n{resume} SET LOCAL search_path = pg_catalog, pg_temp"
    );
    if let Err(error) = attempt(|| target.run(&script)) {
        error.about(&group.failure()).hint(hint).raise();
    }
}
