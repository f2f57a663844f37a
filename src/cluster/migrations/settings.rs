//! The settings that change what a script means. They are stored with it, and it runs under them everywhere.

use std::ffi::CStr;

use shardid_pg::error::OrRaise;
use shardid_pg::subtransaction::attempt;
use shardid_pg::{settings, spi};

use crate::catalog::Script;
use crate::citus::workers;

const KEPT: [&CStr; 19] = [
    c"array_nulls",
    c"backslash_quote",
    c"bytea_output",
    c"check_function_bodies",
    c"datestyle",
    c"default_table_access_method",
    c"default_text_search_config",
    c"extra_float_digits",
    c"intervalstyle",
    c"lc_monetary",
    c"lc_numeric",
    c"lc_time",
    c"row_security",
    c"standard_conforming_strings",
    c"timezone",
    c"timezone_abbreviations",
    c"transform_null_equals",
    c"xmlbinary",
    c"xmloption",
];

/// This session's, as they are stored.
pub fn current() -> String {
    let line = |name: &CStr| format!("{}={}", name.to_string_lossy(), settings::get(name));
    let mut lines = KEPT.map(line).to_vec();
    // It decides whether triggers fire. Only a superuser may set it, even to its default.
    if settings::get(c"session_replication_role") != "origin" {
        lines.push(line(c"session_replication_role"));
    }
    lines.join("\n")
}

/// The statements that give this session a script's settings, unless it has them.
pub fn missing(script: &Script) -> Option<String> {
    let is_needed =
        !script.settings.is_empty() && script.settings != Script::new(&current(), "").settings;
    is_needed.then(|| script.settings.clone())
}

/// Runs `work` after those statements. Then undoes them, and whatever `work` has set.
pub fn under<T>(statements: Option<&str>, work: impl FnOnce() -> T) -> T {
    const HINT: &str = "The script keeps the settings of the call that submitted it, in column \"settings\" of its row.";
    settings::with(&[], || {
        if let Some(statements) = statements {
            attempt(|| spi::run(statements, &[])).map_err(|error| error.or_hint(HINT)).or_raise();
        }
        work()
    })
}

/// Runs `work` while Citus's workers have a script's settings, and then gives them this session's.
pub fn lent_to_workers<T>(script: &Script, work: impl FnOnce() -> T) -> T {
    workers::set_for_transaction(&script.settings);
    let result = work();
    if !script.settings.is_empty() {
        workers::set_for_transaction(&Script::new(&current(), "").settings);
    }
    result
}
