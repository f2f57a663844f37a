use shardid_harness::{Edition, TestDatabase, in_both_editions};

use crate::with_shard_5;

in_both_editions!(an_ordinary_role_mints_and_decodes_and_nothing_more);
fn an_ordinary_role_mints_and_decodes_and_nothing_more(edition: Edition) {
    let database = with_shard_5(edition).with_roles();
    let mut app = database.ordinary_role();
    database.connect().run(
        "CREATE TABLE shard_0005.t (id bigint DEFAULT shard_0005.next_id(), n integer);
         GRANT USAGE ON SCHEMA shard_0005 TO app;
         GRANT INSERT ON shard_0005.t TO app",
    );
    app.run("INSERT INTO shard_0005.t (n) VALUES (1)");
    assert_eq!(
        app.text(
            "SELECT shard, server FROM decode_id(last_id()) JOIN shardid.shard_map USING (shard)"
        ),
        "5|local"
    );
    assert_eq!(app.text("SELECT schema_name FROM shardid.locate(next_id(5))"), "shard_0005");
    let sequence = edition.sequence(5);
    let common = [
        "SELECT shardid.set_epoch('2020-01-01')",
        "SELECT shardid.create_shard(6)",
        "CALL shardid.create_shards(8)",
        "CALL shardid.migrate('m', 'SELECT')",
        "UPDATE shardid.shard_map SET server = 'east'",
        &format!("SELECT nextval('{sequence}')"),
        &format!("SELECT setval('{sequence}', 1)"),
        &format!("ALTER SEQUENCE {sequence} RESTART"),
    ];
    let particular: &[&str] = match edition {
        Edition::Extension => &[
            "SELECT shardid.doctor()",
            "SELECT shardid.grant_admin('app')",
            "INSERT INTO shardid.config (epoch) VALUES ('2020-01-01')",
            "SELECT setval('shardid.id_seq', 1)",
            "SET shardid.max_lead = '1h'",
            "SET shardid.max_skew = '1h'",
            "SET shardid.on_clock_behind = error",
            "SET shardid.max_clock_error = '1s'",
        ],
        Edition::Plain => &[
            "SELECT shardid_plain.advance(5, 1000000000000)",
            "SELECT shardid_plain.issue(1)",
            "BEGIN; LOCK shardid_plain.turn_5 IN SHARE UPDATE EXCLUSIVE MODE",
            "CREATE TEMPORARY TABLE map AS TABLE shardid.shard_map;
             CREATE TRIGGER t AFTER DELETE ON map FOR EACH ROW EXECUTE FUNCTION shardid_plain.follow_map();
             DELETE FROM map",
        ],
    };
    for sql in common.iter().chain(particular) {
        app.run("ROLLBACK");
        app.fails(sql, "42501");
    }
}

#[test]
fn default_privileges_give_nothing_away() {
    const RIGHTS: &str = "
        SELECT name, grantee::regrole, privilege_type
        FROM (SELECT relname, relacl FROM pg_class WHERE relnamespace = 'shardid'::regnamespace
              UNION ALL SELECT nspname, nspacl FROM pg_namespace WHERE nspname = 'shardid') AS object (name, acl),
             aclexplode(acl)
        WHERE grantee <> 'postgres'::regrole AND (grantee <> 0 OR privilege_type <> 'SELECT' OR name = 'public_id_key')
        ORDER BY 1, 2, 3";
    let database = TestDatabase::create_bare().with_roles();
    let mut db = database.connect();
    db.run(r#"CREATE ROLE "The app" LOGIN"#);
    for objects in ["TABLES", "SEQUENCES", "SCHEMAS"] {
        db.run(&format!(
            r#"ALTER DEFAULT PRIVILEGES GRANT ALL ON {objects} TO "The app" WITH GRANT OPTION;
               ALTER DEFAULT PRIVILEGES GRANT ALL ON {objects} TO PUBLIC"#
        ));
    }
    db.run("CREATE EXTENSION shardid");
    assert_eq!(db.text(RIGHTS), "public_id_key|pg_database_owner|SELECT\nshardid|-|USAGE");

    let mut app = database.connect_as("The app");
    app.run(
        "SELECT next_id(); TABLE shardid.shard_map; TABLE shardid.status; TABLE shardid.id_seq",
    );
    app.fails("SELECT shardid.create_shard(1)", "42501").mentions("does not administer");
}

#[test]
fn the_documented_grant_allows_administration_until_revoked() {
    let database = TestDatabase::create().with_roles();
    let mut owner = database.connect();
    owner.run(r#"CREATE ROLE "Ops ""team""" LOGIN"#);
    let mut ops = database.connect_as(r#"Ops "team""#);
    let refusal = ops.fails("SELECT shardid.create_shard(1)", "42501");
    let grant = refusal.text.split_once("run: ").unwrap().1;
    owner.run(grant);

    ops.run(
        "SELECT shardid.set_epoch('2025-01-01'); SELECT next_id(); CALL shardid.create_shards(4)",
    );
    assert_eq!(ops.text("SELECT * FROM shardid.doctor()"), "");
    ops.fails("SELECT shardid.grant_admin('postgres')", "42501");
    owner.run(&grant.replace("grant_admin", "revoke_admin"));
    ops.fails("SELECT shardid.create_shard(1)", "42501");
}

in_both_editions!(a_strangers_schema_does_not_become_a_shard);
fn a_strangers_schema_does_not_become_a_shard(edition: Edition) {
    let database = TestDatabase::with(edition).with_roles();
    let mut db = database.connect();
    database
        .superuser()
        .run("CREATE ROLE stranger; CREATE SCHEMA shard_0003 AUTHORIZATION stranger");
    let refusal = db.fails("SELECT shardid.create_shard(3)", "42501");
    database.superuser().run(&format!("GRANT stranger TO {}", edition.role()));
    db.run(refusal.text.split_once("run: ").unwrap().1);
    db.run("SELECT shardid.create_shard(3); SELECT shard_0003.next_id()");
}

in_both_editions!(it_works_from_another_schema_under_any_search_path);
fn it_works_from_another_schema_under_any_search_path(edition: Edition) {
    let database = TestDatabase::bare_for(edition);
    let mut db = database.connect();
    db.run(r#"CREATE SCHEMA "Our IDs"; SET search_path = "Our IDs""#);
    db.run(&edition.installer());
    db.run(
        r#"CREATE SCHEMA decoys;
           CREATE FUNCTION decoys.next_id(bigint) RETURNS bigint RETURN 0;
           CREATE FUNCTION decoys.current_setting(text) RETURNS text RETURN 'x';
           CREATE FUNCTION decoys.fail(name, text) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END';
           CREATE OPERATOR decoys.= (LEFTARG = name, RIGHTARG = text, FUNCTION = decoys.fail);
           CREATE TEMPORARY TABLE pg_namespace ()"#,
    );
    for path in ["decoys, pg_catalog", "''"] {
        db.run(&format!("SET search_path = {path}"));
        db.run("SELECT shardid.set_epoch('2025-01-01 00:00Z')");
        db.run("CALL shardid.create_shards(300)");
        assert_eq!(db.text(r#"SELECT "Our IDs".id_shard(shard_0005.next_id()), "Our IDs".id_shard("Our IDs".next_id_for(307))"#), "5|7");
        assert_eq!(
            db.text("SELECT schema_name FROM shardid.locate(shard_0005.next_id())"),
            "shard_0005"
        );
        if edition == Edition::Extension {
            assert_eq!(db.text("SELECT * FROM shardid.doctor()"), "");
        }
    }
}
