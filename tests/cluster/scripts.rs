//! A script means the same in every shard.

use shardid_harness::{Cluster, Connection, Database, TestDatabase};

use crate::{FINDINGS, PHOTOS, migrate};

/// A query's result in each of the first shards, with the shard on the `search_path`.
fn in_each(db: &mut Connection, shards: usize, query: &str) -> String {
    let ask =
        |shard| db.text(&format!("SET search_path = shard_000{shard}; {query}; RESET search_path"));
    (0..shards).map(ask).collect::<Vec<_>>().join(" ")
}

/// What the calls warn of, on a new connection.
#[track_caller]
fn warnings(database: &Database, calls: &[&str]) -> String {
    let (mut db, notices) = database.connect_listening();
    db.run("SET client_min_messages = warning");
    calls.iter().for_each(|call| db.run(call));
    notices.text()
}

#[test]
fn nothing_that_a_script_leaves_in_its_session_reaches_the_next_shard() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("SELECT shardid.create_shard(0), shardid.create_shard(1)");
    db.run("CREATE TEMP TABLE callers (n int); PREPARE callers AS TABLE callers");
    let backfill = |table: &str| {
        format!(
            "CREATE TEMP TABLE IF NOT EXISTS x ON COMMIT DROP AS SELECT id_shard(next_id()) AS n;
             CREATE TEMP TABLE y (n int GENERATED ALWAYS AS IDENTITY);
             CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1;
             PREPARE p AS SELECT 1; DECLARE c CURSOR FOR TABLE x;
             CREATE TABLE {table} AS TABLE x"
        )
    };
    db.fails(&migrate("one", &format!("{};\n\n-- Wrong:\nSELECT 1 / 0", backfill("one"))), "22012")
        .mentions("shard 0, line 8");
    db.run(&migrate("one", &backfill("one")));
    db.run(&format!("BEGIN; {}; COMMIT", migrate("two", &backfill("two"))));
    db.run("CALL shardid.create_shards(4)");
    assert_eq!(in_each(&mut db, 4, "SELECT * FROM one, two"), "0|0 1|1 2|2 3|3");
    db.run("EXECUTE callers");
}

#[test]
fn each_script_ends_as_if_it_had_committed() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("SELECT shardid.create_shard(0), shardid.create_shard(1)");
    let seed = |n| format!("INSERT INTO child VALUES ({n}); INSERT INTO parent VALUES ({n})");
    let scripts = [
        format!(
            "CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE parent (n int PRIMARY KEY);
             CREATE TABLE child (n int CONSTRAINT fk REFERENCES parent INITIALLY DEFERRED); {}",
            seed(1)
        ),
        format!("ALTER TABLE child ADD mood mood; ALTER TYPE mood ADD VALUE 'wild'; {}", seed(2)),
        format!("{}; SET CONSTRAINTS ALL IMMEDIATE; ALTER TABLE child ADD a int", seed(3)),
        format!("CREATE TABLE other (n int CONSTRAINT fk CHECK (n > 0)); {}", seed(4)),
        format!("ALTER TABLE child ALTER mood SET DEFAULT 'wild'; {}", seed(5)),
    ];
    for (number, script) in scripts.iter().enumerate() {
        db.run(&migrate(&number.to_string(), script));
    }
    db.fails(&migrate("orphan", "INSERT INTO child VALUES (9)"), "23503").mentions("on shard 0");
    db.run("CALL shardid.create_shards(4)");
    assert_eq!(
        in_each(&mut db, 4, "SELECT count(*), max(mood) FROM child"),
        ["5|wild"; 4].join(" ")
    );

    // The caller's own checks stay deferred.
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run(&scripts[0]);
    db.run(&migrate("seed", &scripts[0]));
    db.run(
        "BEGIN; INSERT INTO child VALUES (7); SELECT shardid.create_shard(0);
         INSERT INTO child VALUES (8); INSERT INTO parent VALUES (7), (8); COMMIT",
    );
    let setting_modes = migrate("modes", "SET CONSTRAINTS ALL IMMEDIATE");
    db.fails(&format!("{}; {setting_modes}", seed(9)), "55006")
        .mentions("public.child has pending");
}

#[test]
fn a_script_has_the_settings_of_its_call_everywhere_and_later() {
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    db.run("SELECT shardid.create_shard(0)");
    let events = |name: &str| {
        format!(
            r"CREATE TABLE {name} (at timestamptz, note text DEFAULT 'it\'s') PARTITION BY RANGE (at);
              CREATE TABLE {name}_1 PARTITION OF {name} FOR VALUES FROM ('01/02/2030') TO (MAXVALUE)"
        )
    };
    let mut denver = cluster.connect();
    denver.run("SET timezone = 'America/Denver'; SET datestyle = 'ISO, DMY'; SET standard_conforming_strings = off");
    denver.run(&migrate("early", &events("early")));
    db.run("CALL shardid.create_shards(4, '{local,a}')");
    denver.run(&migrate("late", &events("late")));
    denver.run(&migrate(
        "parts",
        &format!(
            "{}; CREATE INDEX CONCURRENTLY i ON parts_1 (note) WHERE at > '01/02/2030'",
            events("parts")
        ),
    ));
    db.run("DROP SCHEMA shard_0000 CASCADE; SELECT shardid.create_shard(0)");

    let bounds = "
        SELECT substring(bound FROM '''(.*)'''), count(*) FROM (
            SELECT pg_get_expr(relpartbound, oid) FROM pg_class WHERE relispartition
            UNION ALL SELECT pg_get_expr(indpred, indrelid) FROM pg_index WHERE indexrelid::regclass::text ~ '[.]i$'
        ) AS bounds (bound) GROUP BY 1";
    for server in cluster.servers() {
        assert_eq!(server.connect().text(bounds), "2030-02-01 07:00:00+00|8");
    }
    assert_eq!(db.text(FINDINGS), "");

    // A script that has reached no shard takes the settings of the call that tries again.
    let date = migrate("date", "SELECT date '31/12/2030'");
    db.fails(&date, "22008");
    denver.run(&date);
}

#[test]
fn shards_that_have_come_to_differ_are_reported() {
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    let run = |name, script: &str| warnings(&cluster.coordinator, &[&migrate(name, script)]);
    db.run("CALL shardid.create_shards(4, '{local,a}')");
    cluster.server("a").connect().run("ALTER ROLE postgres SET timezone = 'Asia/Tokyo'");
    let said = run(
        "photos",
        &format!(
            "{PHOTOS}; ALTER TABLE photos ADD taken timestamptz DEFAULT '2030-01-01', ADD n int DEFAULT 1,
                 ADD state varchar(9) CONSTRAINT known CHECK (state IN ('new', 'old'));
             CREATE FUNCTION f() RETURNS int SET search_path FROM CURRENT LANGUAGE sql AS 'SELECT 1';
             DO $$ BEGIN
                 EXECUTE format('ALTER TABLE photos ADD CHECK (id_shard(id) = %s)', id_shard(next_id()));
             END $$"
        ),
    );
    assert_eq!(said, "");
    // A constraint that has been through a dump is printed in another way.
    let known = db.text(
        "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = 'known' LIMIT 1",
    );
    db.run(&format!(
        "ALTER TABLE shard_0002.photos DROP CONSTRAINT known, ADD CONSTRAINT known {known}"
    ));
    assert_eq!(db.text(FINDINGS), "");

    let said = run(
        "check",
        "DO $$ BEGIN
             IF NOT EXISTS (SELECT FROM pg_constraint WHERE conname = 'positive') THEN
                 ALTER TABLE photos ADD CONSTRAINT positive CHECK (user_id > 0);
             END IF;
         END $$",
    );
    assert!(said.contains("shard 2") && said.contains("constraint positive"), "{said}");
    assert!(db.text(FINDINGS).contains("lacks constraint positive on photos"));
    let said = run(
        "mend",
        "ALTER TABLE photos DROP CONSTRAINT IF EXISTS positive, ADD CONSTRAINT positive CHECK (user_id > 0)",
    );
    assert_eq!(said + &db.text(FINDINGS), "");

    cluster.server("a").connect().run("ALTER TABLE shard_0003.photos ALTER n SET DEFAULT 2");
    let findings = db.text(FINDINGS);
    assert!(
        findings.starts_with("shard 3|") && findings.contains("photos.n integer default 2"),
        "{findings}"
    );
}

#[test]
fn a_partitions_triggers_are_compared_on_every_version() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("CALL shardid.create_shards(3)");
    db.run(&migrate(
        "events",
        "CREATE TABLE kinds (id int PRIMARY KEY);
         CREATE TABLE events (kind int REFERENCES kinds) PARTITION BY LIST (kind);
         CREATE TABLE others PARTITION OF events DEFAULT;
         CREATE TRIGGER spare BEFORE UPDATE ON events FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    ));
    assert_eq!(db.text(FINDINGS), "");
    db.run("ALTER TABLE shard_0002.others DISABLE TRIGGER spare");
    let findings = db.text(FINDINGS);
    assert!(findings.starts_with("shard 2|") && findings.contains("disabled"), "{findings}");
}

#[test]
fn a_script_that_was_not_written_for_shards_is_told_what_to_change() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("CREATE TABLE notes (n int); INSERT INTO notes VALUES (1)");
    let dump = shardid_harness::output_of(database.client("pg_dump").args(["-t", "notes"]));
    db.run("DROP TABLE notes; CALL shardid.create_shards(2)");
    db.fails(&migrate("dump", &dump), "42601").mentions("--inserts").mentions("search_path");
    let schema = dump.split("COPY ").next().unwrap();
    db.fails(&migrate("dump", &format!("\\restrict key\n{schema}")), "42601").mentions("backslash");
    let mut lines: Vec<&str> = schema.lines().filter(|line| !line.starts_with('\\')).collect();
    db.fails(&migrate("dump", &lines.join("\n")), "22023").mentions("\"public.\"");
    lines.retain(|line| !line.contains("search_path"));
    db.fails(&migrate("dump", &lines.join("\n")), "42P07").mentions("migrate_servers");
    let mended = migrate("dump", &lines.join("\n").replace("public.", ""));
    assert_eq!(warnings(&database, &[&mended]), "");
    db.fails(
        &migrate("citext", "CREATE EXTENSION IF NOT EXISTS citext; CREATE TABLE t (c citext)"),
        "42704",
    )
    .mentions("migrate_servers");

    let memos = "CREATE TABLE IF NOT EXISTS public.memos (id bigint DEFAULT next_id())";
    let said = warnings(&database, &[&migrate("citext", memos)]);
    assert!(said.contains("public.memos") && said.contains("migrate_servers"), "{said}");
    let said = warnings(&database, &[&migrate("clean", "DROP TABLE IF EXISTS memos")]);
    assert!(said.contains("dropped something outside"), "{said}");
    let calls = ["CREATE TEMP TABLE notes (n int)", &migrate("missed", "DELETE FROM notes")];
    assert!(warnings(&database, &calls).contains("temporary table notes"));
}

#[test]
fn a_script_is_the_same_however_an_editor_saved_it() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("CALL shardid.create_shards(1)");
    let script = "CREATE TABLE t (\n    n int\n);\nINSERT INTO t VALUES (1);\n";
    db.run(&migrate("t", &format!("\u{feff}{}", script.replace('\n', "\r\n"))));
    db.run(&migrate("t", script));
    db.run(&migrate("t", &format!("\u{feff}{script}")));
    db.fails(&migrate("t", &script.replace('1', "2")), "55000").mentions("another script");
    db.fails(&migrate("u", "-- ééééééééééé\r\nSELECT;\r\nSELEC;\r\n\r\nSELECT"), "42601")
        .mentions("\"u\", line 3");
    assert_eq!(db.text("TABLE shard_0000.t"), "1");
}
