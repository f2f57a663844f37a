//! Public codes, shortcodes and scattered keys.

mod vector;

use shardid_harness::{Server, TestDatabase, manual, output_of};

const KEY: &str = "1b1a1918131211100b0a090803020100";
const BOTH_WAYS: &str =
    "SELECT shardid.public_id(2592252466151482347), shardid.from_public_id(E' CgTkpUrabru\\n')";
const KNOWN_ANSWER: &str = "CgTkpUrabru|2592252466151482347";

#[test]
fn ordinary_roles_use_a_key_that_they_cannot_read() {
    let server = Server::builder().start_bare();
    let (mut db, mut app) = (server.connect(), server.ordinary_role());
    db.run(
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO app, PUBLIC; CREATE EXTENSION shardid",
    );
    app.fails(BOTH_WAYS, "55000").mentions("create_public_id_key");
    app.fails("SELECT shardid.create_public_id_key()", "42501");
    db.run(&format!("SELECT shardid.create_public_id_key(' {} '); ANALYZE", KEY.to_uppercase()));

    assert_eq!(app.text(BOTH_WAYS), KNOWN_ANSWER);
    app.fails("TABLE shardid.public_id_key", "42501");
    assert_eq!(app.text("SELECT count(*) FROM pg_stats WHERE tablename = 'public_id_key'"), "0");

    db.run("CREATE TABLE t AS SELECT next_ids(2000) AS id");
    let standby = server.standby("+0");
    for mut app in [app, standby.connect_as("app", "postgres")] {
        assert_eq!(app.text(BOTH_WAYS), KNOWN_ANSWER);
        app.force_parallel_workers();
        let round_trip =
            "SELECT count(*) FROM t WHERE shardid.from_public_id(shardid.public_id(id)) = id";
        app.assert_runs_in_workers(round_trip);
        assert_eq!(app.text(round_trip), "2000");
    }
    for write in [
        "create_public_id_key()",
        "create_node_pool('p', 1)",
        "lease_node('p', 'h', '1 s')",
        "adopt('t')",
    ] {
        standby.connect().fails(&format!("SELECT shardid.{write}"), "25006");
    }
}

#[test]
fn the_key_is_random_kept_by_a_dump_and_never_replaced() {
    let database = TestDatabase::create().with_roles();
    let mut db = database.connect();
    let (create, code) = ("SELECT shardid.create_public_id_key()", "SELECT shardid.public_id(1)");
    let discarded = db.text(&format!("BEGIN; {create}; {code}; ROLLBACK"));
    db.fails(code, "55000");
    db.fails("SELECT shardid.create_public_id_key('secret')", "22023");
    db.run(create);
    let kept = db.text(code);
    assert_ne!(kept, discarded.trim());

    db.fails(create, "55000").mentions("already has a key");
    db.fails(&format!("SELECT shardid.create_public_id_key('{KEY}')"), "55000");
    db.run("SELECT shardid.create_public_id_key(key) FROM shardid.public_id_key");
    for change in ["UPDATE % SET key = md5(key)", "DELETE FROM %", "TRUNCATE %"] {
        db.fails(&change.replace('%', "shardid.public_id_key"), "55000").mentions("another ID");
    }
    assert_eq!(database.connect().text(code), kept);
    assert_eq!(database.restored_copy().text(code), kept);

    let key = db.text("SELECT key FROM shardid.public_id_key");
    assert!(!database.log().contains(&key));
    db.run(&format!("CREATE ROLE owner LOGIN; ALTER DATABASE {} OWNER TO owner", database.name));
    assert!(output_of(database.client("pg_dump").args(["-U", "owner"])).contains(&key));
}

#[test]
fn malformed_text_is_never_taken_for_an_id() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("SELECT shardid.create_public_id_key()");
    for function in ["from_public_id", "from_shortcode"] {
        for text in [
            "''",
            "' '",
            "'CgTkp Urabr'",
            "'CgTkpUrabr='",
            "'CgTkpUrab+/'",
            "'CgTkpUrabé'",
            "'AAAAAAAAAAAB'",
        ] {
            db.fails(&format!("SELECT shardid.{function}({text})"), "22P02");
        }
        db.fails(&format!("SELECT shardid.{function}('zzzzzzzzzzz')"), "22P02").mentions("64 bits");
        let long = db.fails(&format!("SELECT shardid.{function}(repeat('A', 1000000))"), "22P02");
        assert!(long.text.len() < 300);
    }
    db.fails("SELECT shardid.from_public_id('CgTkpUrabr')", "22P02").mentions("length");
    db.fails("SELECT shardid.from_public_id('CP5h-I1FuPr')", "22P02").mentions("CP5h-I1FuPr");
    let shortcodes =
        "SELECT shardid.to_shortcode(1787135824035452364), shardid.from_shortcode(' CP5h-I1FuPr ')";
    assert_eq!(db.text(shortcodes), "BjNLpA1AhXM|2592252466151482347");

    let mut latin = database.sibling("latin", "ENCODING 'LATIN1'").connect();
    latin.run("CREATE EXTENSION shardid");
    latin.fails("SELECT shardid.from_shortcode('é')", "22P02");
}

#[test]
fn scattered_keys_spread_when_the_counter_is_always_zero() {
    let database = TestDatabase::create();
    let spread = "
        SELECT count(*), min(rows) > 850, max(rows) < 1150, bool_and(comes_back)
        FROM (SELECT count(*) AS rows, bool_and(shardid.gather(key) = id) AS comes_back
              FROM generate_series(1, 16000) AS n, make_id(timestamptz '2026-01-01' + n * interval '1 s', 5, 0) AS id,
                   shardid.scatter(id) AS key
              GROUP BY key >> 59) AS ranges";
    assert_eq!(database.connect().text(spread), "16|t|t|t");
}

#[test]
fn the_manual_runs() {
    let output = manual::run_page(&TestDatabase::create(), "docs/codes.md");
    assert!(output.contains("CP5h-I1FuPr"), "{output}");
}
