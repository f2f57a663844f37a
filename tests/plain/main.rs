//! What is particular to the plain edition. The suites `ids` and `faults` test it too.

mod installing;
mod migrations;
mod minting;
mod regress;
mod shards;

use shardid_harness::manual::{blocks, repository_path, run_script};
use shardid_harness::{Edition, TestDatabase};

fn with_shard_5() -> TestDatabase {
    let database = TestDatabase::with(Edition::Plain);
    database.connect().run("SELECT shardid.create_shard(5)");
    database
}

#[test]
fn the_server_has_none_of_our_files_and_the_role_no_privileges() {
    let database = TestDatabase::with(Edition::Plain);
    let mut db = database.connect();
    assert_eq!(db.text("SELECT name FROM pg_available_extensions WHERE name ~ 'shardid'"), "");
    let privileged = "SELECT rolsuper OR rolcreaterole OR rolcreatedb OR rolreplication
                      FROM pg_roles WHERE rolname = current_user";
    assert_eq!(db.text(privileged), "f");
}

#[test]
fn the_manual_runs_after_psql_has_installed_the_file() {
    let file = repository_path("sql/plain/shardid.sql");
    let examples = blocks("docs/plain.md", "sql").concat();
    let script = format!("\\i {}\n{examples}", file.display());
    let printed = run_script(&TestDatabase::bare_for(Edition::Plain), &script);
    assert!(printed.contains("created_at") && printed.contains("db2.internal"), "{printed}");
}
