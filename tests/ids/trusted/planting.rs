//! Objects that an owner makes where the superuser's scripts and functions might find them.

use std::thread;

use super::{alices_database, installed_by_alice};

/// Closer matches than the built-in functions and operators of these names. Each fails if it is called.
const DECOYS: &str = r#"
    CREATE SCHEMA "a'$\""b"; SET search_path = "a'$\""b";
    DO $$ DECLARE signature text; BEGIN
        FOREACH signature IN ARRAY ARRAY[
            'format(text, text) RETURNS text', 'format(text, text, text) RETURNS text',
            'num_nulls(timestamptz, timestamptz, timestamptz) RETURNS integer',
            'array_position(text[], text) RETURNS integer', 'equal(oid, regclass) RETURNS boolean',
            'equal(oid, integer) RETURNS boolean'
        ] LOOP
            EXECUTE pg_catalog.format('CREATE FUNCTION %s IMMUTABLE LANGUAGE plpgsql AS %L',
                                      signature, 'BEGIN RAISE division_by_zero; END');
        END LOOP;
    END $$;
    CREATE OPERATOR = (LEFTARG = oid, RIGHTARG = regclass, FUNCTION = equal);
    CREATE OPERATOR = (LEFTARG = oid, RIGHTARG = integer, FUNCTION = equal);
    CREATE DOMAIN text AS pg_catalog.text CHECK (false);
    CREATE TEMPORARY TABLE pg_class (); CREATE TEMPORARY TABLE pg_namespace ()"#;

const STRAYS: &str = "
    SELECT pg_describe_object(classid, objid, 0) FROM pg_catalog.pg_depend JOIN pg_proc AS p
        ON (p.tableoid, p.oid) = (refclassid, refobjid)
    WHERE proowner = 'alice'::regrole::oid AND classid <> 'pg_operator'::regclass::oid
    UNION ALL
    SELECT proname FROM pg_proc WHERE probin ~ 'shardid' AND pronamespace = 'pg_catalog'::regnamespace::oid";

#[test]
fn the_install_script_uses_nothing_of_its_schema() {
    let database = alices_database();
    let mut alice = database.connect_as("alice");
    alice.run(DECOYS);
    alice.run(
        "CREATE EXTENSION shardid; SELECT shardid.grant_admin('ops'), shardid.create_shard(1)",
    );
    alice.run("SELECT next_id(1), shardid.create_node_pool('web', 1)");
    assert_eq!(database.connect().text(STRAYS), "");
}

#[test]
fn nor_does_the_update_script() {
    let database = alices_database();
    let mut superuser = database.connect();
    let (schema, objects) = DECOYS.split_once("DO $$").unwrap();
    let mut alice = database.connect_as("alice");
    alice.run(schema);
    superuser.run(r#"CREATE EXTENSION shardid VERSION '0.1.0-frozen' SCHEMA "a'$\""b""#);
    alice.run(&format!("DO $${objects}"));
    superuser.run("ALTER EXTENSION shardid UPDATE");
    assert_eq!(superuser.text(STRAYS), "");
}

#[test]
fn it_takes_over_no_object_of_the_same_name() {
    let database = alices_database();
    let mut alice = database.connect_as("alice");
    alice.fails("CREATE SCHEMA shardid; CREATE EXTENSION shardid", "42P06");
    alice.fails(
        "CREATE FUNCTION next_id() RETURNS bigint RETURN 1; CREATE EXTENSION shardid",
        "42723",
    );
}

#[test]
fn a_statement_that_outlives_the_extension_reads_no_look_alike() {
    let (_database, mut alice) = installed_by_alice();
    alice.run(
        "CREATE FUNCTION swap() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
             DROP EXTENSION shardid;
             CREATE SCHEMA shardid;
             CREATE TABLE shardid.config (epoch timestamptz, shard_count integer);
             CREATE TABLE shardid.shard_map (shard integer PRIMARY KEY, server text, state text);
             CREATE SEQUENCE shardid.id_seq;
             RETURN 0;
         END $$",
    );
    alice.fails("SELECT next_id(swap())", "42704");
    alice.run("SELECT next_id()");
}

#[test]
fn the_event_trigger_writes_to_no_look_alike() {
    let (database, mut alice) = installed_by_alice();
    let mut other = database.connect_as("alice");
    other.run("CREATE SEQUENCE doomed");
    alice.run(
        "BEGIN; DROP EXTENSION shardid; CREATE SCHEMA shardid;
         CREATE TABLE shardid.sequence_layouts (sequence text, layout text);
         CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END';
         CREATE TRIGGER fail BEFORE UPDATE ON shardid.sequence_layouts EXECUTE FUNCTION fail()",
    );
    thread::scope(|scope| {
        scope.spawn(|| other.run("DROP SEQUENCE doomed"));
        database.wait_until_blocked(1);
        alice.run("COMMIT");
    });
}
