//! What stays with superusers.

use super::installed_by_alice;

#[test]
fn an_owner_changes_rows_and_no_definition() {
    let (_database, mut alice) = installed_by_alice();
    for sql in [
        "ALTER TABLE shardid.shard_map ALTER shard TYPE bigint",
        "ALTER TABLE shardid.shard_map DISABLE TRIGGER announce_change",
        "CREATE INDEX ON shardid.sequence_layouts (layout)",
        "CREATE TRIGGER t AFTER DELETE ON shardid.sequence_layouts EXECUTE FUNCTION shardid.refuse_change()",
        "CREATE RULE r AS ON DELETE TO shardid.sequence_layouts DO INSTEAD NOTHING",
        "CREATE TABLE child () INHERITS (shardid.sequence_layouts)",
        "CREATE TABLE refers (shard integer REFERENCES shardid.shard_map)",
        "TRUNCATE shardid.shard_map",
        "CREATE TABLE shardid.mine ()",
        "ALTER SCHEMA shardid RENAME TO away",
        "ALTER SEQUENCE shardid.id_seq CYCLE",
        "ALTER EXTENSION shardid DROP TABLE shardid.shard_map",
        "ALTER EXTENSION shardid DROP SCHEMA shardid",
        "ALTER FUNCTION shardid.scatter CALLED ON NULL INPUT",
        "ALTER EVENT TRIGGER shardid_forget_dropped_sequences DISABLE",
        "CREATE CAST (text AS shardid.sequence_ref) WITH INOUT",
        "SELECT shardid.extend_rights()",
        "SET shardid.max_lead = '1h'",
        "CREATE EXTENSION shardid_feed",
        "SELECT shardid.add_server('east', '127.0.0.1', inet_server_port())",
        "SELECT shardid.node_probe('host=127.0.0.1 port=' || inet_server_port())",
        "SELECT shardid.set_local_address('127.0.0.1', inet_server_port(), 'postgres')",
        "SELECT shardid.node_subscribe('s', 'host=127.0.0.1 port=' || inet_server_port(), true)",
    ] {
        alice.fails(sql, "42501");
    }
}

#[test]
fn a_superuser_runs_an_owners_scripts_as_that_owner() {
    let (database, mut alice) = installed_by_alice();
    alice.run(
        "CALL shardid.migrate('who', 'CREATE TABLE who AS SELECT current_user::text AS name')",
    );
    let mut superuser = database.connect();
    superuser.run("SELECT shardid.create_shard(1)");
    superuser.run("CALL shardid.create_shards(3)");
    superuser.run("CALL shardid.migrate('again', 'INSERT INTO who VALUES (current_user)')");
    assert_eq!(superuser.text("SELECT * FROM shardid.doctor()"), "");
    assert_eq!(alice.text("TABLE shard_0001.who UNION TABLE shard_0002.who"), "alice");

    for (script, sqlstate) in [
        ("ALTER ROLE alice SUPERUSER", "42501"),
        ("RESET ROLE", "42501"),
        ("SET SESSION AUTHORIZATION postgres", "42501"),
        ("CREATE TEMPORARY TABLE left_behind ()", "42501"),
        (
            "CREATE TABLE late (n integer PRIMARY KEY, m integer REFERENCES late INITIALLY DEFERRED); INSERT INTO late VALUES (1, 1)",
            "42501",
        ),
    ] {
        alice.run(&format!(
            "UPDATE shardid.migrations SET script = '{script}' WHERE name = 'again'"
        ));
        alice.run("DROP SCHEMA IF EXISTS shard_0002 CASCADE");
        superuser.fails("SELECT shardid.create_shard(2)", sqlstate);
    }
}

#[test]
fn a_superuser_does_not_serve_a_coordinator_or_the_feed_there() {
    let (database, _alice) = installed_by_alice();
    let mut superuser = database.connect();
    for sql in [
        "SELECT shardid.node_join('cluster', 'east', '{}', 0, 1)",
        "SELECT shardid.node_run(0, 'name', 'SELECT', true)",
        "SELECT shardid.node_hold(0)",
    ] {
        superuser.fails(sql, "42501").mentions("belongs to role \"alice\"");
    }
    superuser.fails("CREATE EXTENSION shardid_feed", "42501").mentions("belongs to a superuser");
}

#[test]
fn the_map_lends_an_owner_no_other_roles_login() {
    let (database, mut alice) = installed_by_alice();
    let mut superuser = database.connect();
    superuser.run(&format!(
        "CREATE EXTENSION postgres_fdw; CREATE EXTENSION dblink;
         CREATE SERVER theirs FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '{}', dbname '{}');
         CREATE USER MAPPING FOR postgres SERVER theirs; CREATE USER MAPPING FOR bob SERVER theirs",
        database.port, database.name
    ));
    alice.run(
        "INSERT INTO shardid.config (shard_count) VALUES (1);
         INSERT INTO shardid.membership (cluster, server) VALUES ('c', 'coordinator');
         INSERT INTO shardid.shard_map VALUES (0, 'theirs')",
    );
    alice.fails("SELECT next_id_for(0)", "42501").mentions("as a superuser");
    superuser.fails("SELECT next_id_for(0)", "42501").mentions("as a superuser");
    superuser.run("ALTER SERVER theirs OWNER TO bob");
    alice.fails("SELECT next_id_for(0)", "42501").mentions("act as role \"bob\"");
}
