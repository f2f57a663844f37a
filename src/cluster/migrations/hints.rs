//! What to change in a script that was written for `psql` and one database, as by `pg_dump`.

use pgrx::PgSqlErrorCode as Code;
use shardid_pg::error::{Error, INVALID_ARGUMENT};

/// What may be wrong with a script that does not parse.
pub type Hint = fn(&str) -> Option<String>;

pub const SHARED: &str = "What the shards share belongs in a script of shardid.migrate_servers.";
const UNQUALIFY: &str = "Remove the lines that set search_path, and \"public.\" before the names of the shard's own objects.";

pub fn for_servers(script: &str) -> Option<String> {
    join(of_psql(script))
}

pub fn for_shards(script: &str) -> Option<String> {
    let mut hints = of_psql(script);
    if empties_the_path(script) {
        hints.extend([UNQUALIFY, SHARED]);
    }
    join(hints)
}

fn join(hints: Vec<&str>) -> Option<String> {
    (!hints.is_empty()).then(|| hints.join(" "))
}

fn of_psql(script: &str) -> Vec<&'static str> {
    let mut hints = Vec::new();
    if script.lines().any(|line| line.starts_with('\\') && line.trim_end() != "\\.") {
        hints.push("Remove the lines that start with a backslash, which are commands of psql.");
    }
    if script.lines().any(|line| line.starts_with("COPY ") && line.trim_end().ends_with("stdin;")) {
        hints.push("A script cannot hold the rows of COPY: dump with --schema-only or --inserts.");
    }
    hints
}

/// Every dump has this line.
fn empties_the_path(script: &str) -> bool {
    script.lines().any(|it| it.trim() == "SELECT pg_catalog.set_config('search_path', '', false);")
}

/// A dump names the schema of each object, so would put them all there, and none in a shard.
pub fn require_no_dump(name: &str, script: &str) {
    if empties_the_path(script) {
        Error::new(
            INVALID_ARGUMENT,
            format!("migration \"{name}\" empties search_path, as a dump does"),
        )
        .detail("A script finds its shard there, so this one would create nothing in any shard.")
        .hint(format!("{UNQUALIFY} {SHARED}"))
        .raise();
    }
}

/// Adds to the error of a script in a shard. `makes_extension` is whether the script has `CREATE EXTENSION`.
pub fn explain(error: Error, makes_extension: bool) -> Error {
    let is_any = |codes: &[Code]| codes.iter().any(|code| error.is(*code));
    let hint = if is_any(&[
        Code::ERRCODE_DUPLICATE_TABLE,
        Code::ERRCODE_DUPLICATE_OBJECT,
        Code::ERRCODE_DUPLICATE_FUNCTION,
        Code::ERRCODE_DUPLICATE_SCHEMA,
    ]) {
        "The script runs once for each shard, so leave the schema out of the names of the shard's own objects."
    } else if is_any(&[Code::ERRCODE_INVALID_SCHEMA_NAME]) {
        "The script finds its shard on the search_path, so leave that as it is, and name no schema."
    } else if makes_extension
        && is_any(&[Code::ERRCODE_UNDEFINED_OBJECT, Code::ERRCODE_UNDEFINED_FUNCTION])
    {
        return error.hint(format!("An extension lands in the first shard alone. {SHARED}"));
    } else {
        return error;
    };
    error.or_hint(format!("{hint} {SHARED}"))
}
