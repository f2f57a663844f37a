//! An owner's dumps, made and restored with no superuser.

use shardid_harness::{Database, output_of};

use super::{alices_database, fill, installed_by_alice, stored};

#[derive(Clone, Copy, Debug)]
enum Format {
    Plain,
    Custom,
}

/// Dumps as one role, and restores as another into a new database of that role, with no error or warning.
fn copy(
    source: &Database,
    roles: [&str; 2],
    format: Format,
    options: &[&str],
    name: &str,
) -> Database {
    let [dumper, restorer] = roles;
    let (file, target) =
        (source.home().join(name), source.sibling(name, &format!("OWNER {restorer}")));
    let mut dump = source.client("pg_dump");
    dump.args(["-U", dumper, "-f"]).arg(&file);
    let mut restore;
    match format {
        Format::Plain => {
            dump.args(options);
            restore = target.client("psql");
            restore.args(["-X", "-v", "ON_ERROR_STOP=1", "-f"]);
        }
        Format::Custom => {
            dump.arg("-Fc");
            restore = target.client("pg_restore");
            restore.args(options).args(["-j2", "-d", &target.name]);
        }
    }
    output_of(&mut dump);
    let output = restore.arg(&file).env("PGUSER", restorer).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{name}");
    assert!(output.status.success());
    assert_eq!(stored(&target), stored(source), "{name}");
    target
}

fn assert_administers(database: &Database, role: &str) {
    let mut db = database.connect_as(role);
    db.run("CALL shardid.migrate('more', 'ALTER TABLE t ADD m integer')");
    assert!(db.value::<bool>("SELECT shard_0003.next_id() > max(id) FROM shard_0003.t"));
    assert_eq!(db.text("SELECT subject FROM shardid.doctor()"), "node pool web");
}

#[test]
fn an_owners_dump_restores_for_that_owner_or_another() {
    let (database, mut alice) = installed_by_alice();
    fill(&mut alice);
    alice.run("SELECT shardid.grant_admin('ops')");
    for format in [Format::Plain, Format::Custom] {
        let cases: [(&str, &[&str]); 3] = [("alice", &[]), ("alice", &["-O"]), ("bob", &["-O"])];
        for (role, options) in cases {
            let name = format!("{format:?}{role}{}", options.len());
            let copy = copy(&database, ["alice", role], format, options, &name);
            assert_administers(&copy, role);
            copy.connect_as("ops").run("SELECT shardid.create_node_pool('kept', 1)");
            if role == "bob" {
                copy.connect_as("alice").fails("TABLE shardid.public_id_key", "42501");
            }
        }
    }
}

#[test]
fn a_restored_database_restores_again_and_can_lose_an_administrator() {
    let (database, mut alice) = installed_by_alice();
    fill(&mut alice);
    alice.run("SELECT shardid.grant_admin('ops')");
    let first = copy(&database, ["alice"; 2], Format::Custom, &[], "1");
    let second = copy(&first, ["alice"; 2], Format::Plain, &[], "2");
    second.connect_as("ops").run("SELECT shardid.create_node_pool('kept', 1)");
    second.connect_as("alice").run("SELECT shardid.revoke_admin('ops')");
    second.connect_as("ops").fails("SELECT shardid.create_node_pool('no', 1)", "42501");
}

#[test]
fn an_owner_restores_a_superusers_dump_of_the_first_release() {
    let database = alices_database();
    let mut superuser = database.connect();
    superuser
        .run("CREATE EXTENSION shardid VERSION '0.1.0-frozen'; SELECT shardid.grant_admin('ops')");
    fill(&mut superuser);
    for format in [Format::Plain, Format::Custom] {
        let copy = copy(&database, ["postgres", "bob"], format, &["-O"], &format!("{format:?}"));
        assert_administers(&copy, "bob");
    }
}

#[test]
fn a_new_owner_takes_up_the_rights_and_dumps() {
    let (database, mut alice) = installed_by_alice();
    fill(&mut alice);
    database.connect().run("REASSIGN OWNED BY alice TO bob; DROP OWNED BY alice; DROP ROLE alice");
    let mut bob = database.connect_as("bob");
    bob.fails("SELECT shardid.create_shard(1)", "42501").mentions("grant_admin('bob')");
    bob.run("SELECT shardid.grant_admin('bob'); SELECT shardid.create_shard(1)");
    assert_administers(&copy(&database, ["bob"; 2], Format::Plain, &[], "copy"), "bob");
}
