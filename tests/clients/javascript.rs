use std::os::unix::fs::symlink;

use shardid_harness::{Database, TestDatabase, manual, output_of};

use crate::installed;
use crate::project::{Project, assert_printed_its_row};

const PAGE: &str = "docs/clients/javascript.md";

fn node_project(database: &Database, heading: &str, scaffold: &str) -> Project {
    let project = Project::new(database, PAGE, heading, scaffold);
    project.write("package.json", r#"{"type": "module"}"#);
    symlink(installed("node_modules"), project.path("node_modules")).unwrap();
    project
}

/// Runs a package's program. Prisma is told not to check for updates, nor to fetch the engine that
/// it falls back on when it cannot read a schema.
fn run(project: &Project, line: &str) -> String {
    let (program, arguments) = line.split_once(' ').unwrap();
    let mut command = project.command(installed("node_modules/.bin").join(program));
    command.envs([("CHECKPOINT_DISABLE", "1"), ("PRISMA_QUERY_ENGINE_LIBRARY", "/dev/null")]);
    output_of(command.args(arguments.split(' ')))
}

#[test]
fn node_passes_an_id_through_json_intact() {
    let database = TestDatabase::create();
    manual::run_page(&database, PAGE);
    let project = node_project(&database, "node-postgres", "tests/clients/node");
    assert_printed_its_row(&database, "photos", &run(&project, "tsx usage.js"));
}

#[test]
fn drizzle_reads_back_the_minted_id_and_sees_no_drift() {
    let database = TestDatabase::create();
    database.connect().run("SELECT shardid.create_shard(5)");
    let project = node_project(&database, "Drizzle", "tests/clients/drizzle");
    run(&project, "drizzle-kit push");
    assert_printed_its_row(&database, "photos", &run(&project, "tsx usage.ts"));
    let again = run(&project, "drizzle-kit push --verbose");
    assert!(again.contains("No changes detected"), "{again}");
    database.connect().run("SELECT next_id(5)");
}

#[test]
fn drizzle_rounds_ids_in_number_mode_and_in_nested_rows() {
    let database = TestDatabase::create();
    manual::run_page(&database, PAGE);
    run(&node_project(&database, "Drizzle", "tests/clients/drizzle"), "tsx rounding.ts");
}

#[test]
fn prisma_reads_back_the_minted_id() {
    let database = TestDatabase::create();
    let project = node_project(&database, "Prisma", "tests/clients/prisma");
    // Reading a database's schema, as `db push` does, needs a native engine that npm does not have.
    let diff = "prisma migrate diff --from-empty --to-schema-datamodel schema --script";
    manual::run_script(&database, &run(&project, diff));
    run(&project, "prisma generate");
    assert_printed_its_row(&database, "photos", &run(&project, "tsx usage.ts"));
}
