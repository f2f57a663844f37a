//! Servers, migrations, routers and moves, on real clusters.

mod migrations;
mod servers;

/// The call that stores and runs a script.
fn migrate(name: &str, script: &str) -> String {
    format!("CALL shardid.migrate($name${name}$name$, $script${script}$script$)")
}

const PHOTOS: &str = "
    CREATE TABLE photos (
        id bigint PRIMARY KEY DEFAULT next_id(),
        user_id bigint NOT NULL,
        caption text NOT NULL DEFAULT 'untitled'
    )";

const FINDINGS: &str = "SELECT subject, problem, remedy FROM shardid.doctor()";
