//! What is particular to the plain edition. The suites `ids` and `faults` test it too.

use shardid_harness::{Edition, TestDatabase};

#[test]
fn the_server_has_none_of_our_files_and_the_role_no_privileges() {
    let database = TestDatabase::with(Edition::Plain);
    let mut db = database.connect();
    assert_eq!(db.text("SELECT name FROM pg_available_extensions WHERE name ~ 'shardid'"), "");
    let privileged = "SELECT rolsuper OR rolcreaterole OR rolcreatedb OR rolreplication
                      FROM pg_roles WHERE rolname = current_user";
    assert_eq!(db.text(privileged), "f");
}
