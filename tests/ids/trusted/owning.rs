//! What an owner can do.

use super::{alices_database, fill, installed_by_alice, stored};

/// The relations of schema `shardid` that `role` cannot edit.
fn closed_to(role: &str) -> String {
    format!(
        "SELECT relname FROM pg_class WHERE relnamespace = 'shardid'::regnamespace AND relkind = 'r'
         AND NOT has_table_privilege('{role}', oid, 'INSERT')"
    )
}

#[test]
fn an_owner_creates_administers_and_drops_it() {
    let (database, mut alice) = installed_by_alice();
    fill(&mut alice);
    assert_eq!(alice.text("SELECT subject FROM shardid.doctor()"), "node pool web");
    assert_eq!(alice.text(&closed_to("alice")), "");

    alice.run("GRANT UPDATE ON shardid.pool_nodes TO bob");
    let mut bob = database.connect_as("bob");
    bob.run("SELECT next_id(3), shardid.lease_node('web', 'two', '1 hour')");
    bob.fails("SELECT shardid.create_shard(1)", "42501");
    bob.fails("TABLE shardid.public_id_key", "42501");
    bob.fails("DROP EXTENSION shardid CASCADE", "42501");
    alice.run("DROP EXTENSION shardid CASCADE; CREATE EXTENSION shardid");
}

#[test]
fn creating_it_takes_create_on_the_database() {
    let database = alices_database();
    let mut bob = database.connect_as("bob");
    bob.fails("CREATE EXTENSION shardid", "42501");
    let mut alice = database.connect_as("alice");
    alice.run(&format!(r#"GRANT CREATE ON DATABASE "{}" TO bob"#, database.name));
    bob.run("CREATE EXTENSION shardid; SELECT shardid.create_shard(1)");
    alice.fails("SELECT shardid.create_shard(2)", "42501");
}

#[test]
fn an_owner_names_administrators() {
    let (database, mut alice) = installed_by_alice();
    let mut ops = database.connect_as("ops");
    ops.fails("SELECT shardid.grant_admin('ops')", "42501");
    alice.run("SELECT shardid.grant_admin('ops')");
    ops.run("SELECT shardid.create_shard(1)");
    ops.fails("SELECT shardid.grant_admin('bob')", "42501");
    ops.fails("SELECT shardid.revoke_admin('alice')", "42501");
    alice.fails("SELECT shardid.revoke_admin('alice')", "22023");
    alice.run("SELECT shardid.revoke_admin('ops')");
    ops.fails("SELECT shardid.create_shard(2)", "42501");
    ops.fails("TABLE shardid.public_id_key", "42501");
}

#[test]
fn an_owner_updates_it_and_administrators_keep_up() {
    let database = alices_database();
    let mut superuser = database.connect();
    superuser.run("ALTER ROLE ops SUPERUSER");
    database.connect_as("ops").run("CREATE EXTENSION shardid VERSION '0.1.0-frozen'");
    superuser.run(
        "SELECT shardid.grant_admin('bob'); ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC;
         UPDATE pg_extension SET extowner = 'alice'::regrole WHERE extname = 'shardid'",
    );
    let mut alice = database.connect_as("alice");
    alice.run("SELECT shardid.grant_admin('alice')");
    fill(&mut alice);
    let before = stored(&database);
    // No script that leads to 0.1.0 is trusted.
    alice.fails("ALTER EXTENSION shardid UPDATE TO '0.1.0'", "42501");
    superuser.run("ALTER EXTENSION shardid UPDATE TO '0.1.0'");

    database.connect_as("bob").fails("ALTER EXTENSION shardid UPDATE", "42501");
    alice.run("ALTER EXTENSION shardid UPDATE");
    assert_eq!(stored(&database), before);
    assert_eq!(alice.text(&closed_to("alice")), "");
    assert_eq!(alice.text(&closed_to("bob")), "");
    assert_eq!(alice.text(&closed_to("public").replace("NOT", "")), "");
}

#[test]
fn the_scripts_leave_the_callers_settings_alone() {
    let database = alices_database();
    let mut db = database.connect();
    db.run("BEGIN; SET LOCAL default_tablespace = pg_default");
    for script in [
        "CREATE EXTENSION shardid",
        "DROP EXTENSION shardid; CREATE EXTENSION shardid VERSION '0.1.0-frozen'; ALTER EXTENSION shardid UPDATE",
    ] {
        db.run(script);
        assert_eq!(db.text("SHOW default_tablespace"), "pg_default");
    }
}
