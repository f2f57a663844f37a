//! Clients that go on using a table as they did before it was adopted.

use shardid_harness::{Connection, TestDatabase};

use crate::{notices, schema};

fn findings(db: &mut Connection) -> String {
    db.text("SELECT subject FROM shardid.doctor() WHERE problem LIKE '%old sequence%'")
}

#[test]
fn currval_never_gives_an_earlier_rows_key() {
    let database = TestDatabase::create();
    let (mut db, mut client) = (database.connect(), database.connect());
    db.run(
        "CREATE TABLE owned (id serial); CREATE TABLE identity (id bigint GENERATED ALWAYS AS IDENTITY);
         CREATE SEQUENCE loose_id_seq; CREATE TABLE loose (id bigint DEFAULT nextval('loose_id_seq'));
         CREATE TABLE shared (id serial); CREATE TABLE sharer (LIKE shared INCLUDING DEFAULTS)",
    );
    for (table, sqlstate) in
        [("owned", "55000"), ("identity", "42P01"), ("loose", "55000"), ("shared", "55000")]
    {
        let (insert, currval) = (
            format!("INSERT INTO {table} DEFAULT VALUES"),
            format!("SELECT currval('{table}_id_seq')"),
        );
        client.run(&format!("{insert}; PREPARE {table}_key AS {currval}; EXECUTE {table}_key"));
        db.run(&format!("SELECT shardid.adopt('{table}')"));
        client.run(&insert);
        client.fails(&currval, sqlstate);
        client.fails(&format!("EXECUTE {table}_key"), sqlstate);
        assert_eq!(
            client.text("SELECT lastval()"),
            db.text(&format!("SELECT max(id) FROM {table}"))
        );
    }
    assert_eq!(client.text("INSERT INTO sharer DEFAULT VALUES RETURNING id"), "2");
}

#[test]
fn the_sequence_keeps_all_but_its_oid_or_is_left_with_a_warning() {
    let database = TestDatabase::create().with_roles();
    let (mut db, _app) = (database.connect(), database.ordinary_role());
    db.run(
        r#"CREATE ROLE keeper; CREATE TABLE t (id bigserial); ALTER TABLE t OWNER TO keeper;
        ALTER SEQUENCE t_id_seq AS integer INCREMENT 3 MINVALUE -5 MAXVALUE 9999 START 4 RESTART CACHE 2 CYCLE;
        ALTER SEQUENCE t_id_seq RENAME TO "It's %s odd"; COMMENT ON SEQUENCE "It's %s odd" IS 'Ours';
        GRANT USAGE ON "It's %s odd" TO app WITH GRANT OPTION;
        CREATE TABLE viewed (id serial); CREATE VIEW progress AS SELECT last_value FROM viewed_id_seq;
        ALTER DEFAULT PRIVILEGES GRANT UPDATE ON SEQUENCES TO PUBLIC;
        INSERT INTO t DEFAULT VALUES"#,
    );
    let before = schema(&database);
    db.run("SELECT shardid.adopt('t'); SELECT shardid.adopt('t')");
    let changed: Vec<String> =
        schema(&database).into_iter().filter(|it| !before.contains(it)).collect();
    assert_eq!(
        changed
            .iter()
            .filter(|it| !it.starts_with("--") && !it.contains(" id bigint"))
            .collect::<Vec<_>>(),
        [
            r#"COMMENT ON SEQUENCE public."It's %s odd" IS 'Ours"#,
            "shardid: public.t.id left this sequence at 7';"
        ]
    );
    assert_eq!(
        db.text("SELECT nextval(it), has_sequence_privilege('app', it, 'USAGE WITH GRANT OPTION'),
                        has_sequence_privilege('app', it, 'UPDATE') FROM pg_get_serial_sequence('t', 'id') AS it"),
        "10|t|f"
    );
    let said = notices(&database, "SELECT shardid.adopt('viewed')");
    assert!(said.contains("WARNING:  currval('public.viewed_id_seq') may still give"), "{said}");
    db.run("TABLE progress");
}

#[test]
fn the_plan_and_adopt_say_what_applications_must_do() {
    let database = TestDatabase::create();
    let (mut db, mut client) = (database.connect(), database.connect());
    db.run("CREATE TABLE narrow (id serial); CREATE TABLE sharer (LIKE narrow INCLUDING ALL); CREATE TABLE wide (id bigserial)");
    client
        .run("PREPARE returned AS TABLE narrow; PREPARE given AS DELETE FROM narrow WHERE id = $1");
    for function in ["adoption_plan", "adopt"] {
        let said = notices(&database, &format!("SELECT shardid.{function}('narrow')"));
        for words in
            ["statements prepared", "online", "nextval('public.narrow_id_seq')", "public.sharer.id"]
        {
            assert!(said.contains(words), "{said}");
        }
    }
    client.fails("EXECUTE returned", "0A000");
    client.fails("EXECUTE given(next_id())", "22003");
    let said = notices(&database, "SELECT shardid.adoption_plan('wide')");
    assert!(said.contains("wide_id_seq") && !said.contains("prepared"), "{said}");
    assert_eq!(db.text("SELECT * FROM shardid.adoption_plan('wide')"), "");
}

#[test]
fn doctor_reports_clients_that_still_take_old_keys() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run(
        "CREATE SEQUENCE keys; CREATE TABLE loose (id integer PRIMARY KEY DEFAULT nextval('keys'));
         CREATE TABLE shared (id serial PRIMARY KEY); CREATE TABLE sharer (LIKE shared INCLUDING DEFAULTS);
         INSERT INTO shared DEFAULT VALUES; SELECT shardid.adopt('loose'), shardid.adopt('shared');
         INSERT INTO shared DEFAULT VALUES; INSERT INTO sharer DEFAULT VALUES",
    );
    for mut db in [database.restored_copy(), db] {
        assert_eq!(findings(&mut db), "");
        db.run("INSERT INTO loose VALUES (nextval('keys')); INSERT INTO shared VALUES (nextval('shared_id_seq'))");
        assert_eq!(findings(&mut db), "public.loose.id\npublic.shared.id");
        for remedy in db.column::<String>("SELECT remedy FROM shardid.doctor()") {
            db.run(&remedy);
        }
        assert_eq!(findings(&mut db), "");
    }
}

#[test]
fn doctor_reports_them_for_tables_that_the_first_release_adopted() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    for sql in [
        "CREATE TABLE t (id serial PRIMARY KEY, n integer)",
        "INSERT INTO t (n) VALUES (1), (2)",
        // All that its adopt did to the table and the sequence.
        "ALTER TABLE t ALTER id TYPE bigint, ALTER id SET DEFAULT next_id()",
        "INSERT INTO t (n) VALUES (3)",
        "UPDATE t SET n = n + 1",
    ] {
        db.run(sql);
    }
    for mut db in [database.restored_copy(), db] {
        assert_eq!(findings(&mut db), "");
        db.run("INSERT INTO t VALUES (nextval('t_id_seq'))");
        assert_eq!(findings(&mut db), "public.t.id");
    }
}
