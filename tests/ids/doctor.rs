use shardid_harness::{Connection, Server, TestDatabase};

/// The finding is the expected one, and running the remedies ends it.
#[track_caller]
fn finds_and_mends(db: &mut Connection, harm: &str, expected: &str) {
    db.run(harm);
    let found = db.text("SELECT severity, subject, problem FROM shardid.doctor()");
    assert!(found.contains(expected), "{harm}\n{found}");
    for remedy in db.column::<String>("SELECT remedy FROM shardid.doctor()") {
        db.run(&remedy);
    }
    assert_eq!(db.text("SELECT * FROM shardid.doctor()"), "", "{harm}");
}

#[test]
fn each_remedy_mends_its_finding() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("CALL shardid.create_shards(8)");
    db.run(
        "CREATE TABLE shard_0005.t (id bigint PRIMARY KEY DEFAULT shard_0005.next_id(), n integer, routed bigint DEFAULT next_id(5));
         CREATE TABLE wide (a numeric DEFAULT next_id(), b text DEFAULT next_id(), c numeric(19) DEFAULT next_id(),
                            shard integer DEFAULT id_shard(next_id()))",
    );
    assert_eq!(db.text("SELECT * FROM shardid.doctor()"), "");
    for (harm, expected) in [
        (
            "SELECT shardid.set_epoch(now() - interval '31 years')",
            "warning|epoch|the epoch has under 5 years left",
        ),
        ("SELECT shardid.set_epoch(now() - interval '35 years')", "error|epoch|the epoch ended"),
        (
            "SELECT shardid.set_epoch(now() + interval '1 day')",
            "error|epoch|the clock is before the epoch",
        ),
        ("DROP SCHEMA shard_0001 CASCADE", "error|shard 1|schema shard_0001 is missing"),
        ("DROP SEQUENCE shard_0002.id_seq", "error|shard 2|sequence shard_0002.id_seq is missing"),
        (
            "DROP FUNCTION shard_0003.next_id",
            "error|shard 3|function shard_0003.next_id() is missing",
        ),
        (
            "ALTER SEQUENCE shard_0004.id_seq CYCLE INCREMENT 2",
            "error|shard 4|sequence shard_0004.id_seq cycles",
        ),
        ("ALTER SEQUENCE shard_0004.id_seq NO MAXVALUE", "warning|shard 4|"),
        (
            "CREATE TABLE shard_0007.t (LIKE shard_0005.t INCLUDING ALL)",
            "error|shard_0007.t.id|the default mints for shard 5",
        ),
        ("CREATE TABLE shard_0007.u (id bigint DEFAULT next_id(6))", "mints for shard 6"),
        ("CREATE TABLE shard_0007.v (id bigint DEFAULT next_id())", "shardid.default_shard"),
        (
            r#"CREATE TABLE "My table" ("Key" integer DEFAULT next_id())"#,
            r#"error|public."My table"."Key"|type integer is too narrow"#,
        ),
        (
            "CREATE TABLE inexact (id float8 DEFAULT shard_0005.next_id())",
            "type double precision is too narrow",
        ),
        (
            "CREATE TABLE short (id numeric(18) DEFAULT next_id_for(1))",
            "type numeric(18,0) is too narrow",
        ),
        (
            "CREATE TABLE child (parent integer REFERENCES shard_0005.t)",
            "error|public.child.parent|type integer",
        ),
    ] {
        finds_and_mends(&mut db, harm, expected);
    }
}

#[test]
fn it_warns_before_pg_dump_runs_out_of_locks() {
    let mut server = Server::builder()
        .set("max_locks_per_transaction = 10\nmax_connections = 12\nshared_buffers = 16MB")
        .start();
    let mut db = server.connect();
    db.run("DO $$ BEGIN FOR n IN 1..4000 LOOP EXECUTE format('CREATE TABLE t%s ()', n); COMMIT; END LOOP; END $$");
    let dumps = |server: &Server| server.client("pg_dump").output().unwrap().status.success();
    assert!(!dumps(&server));

    let remedy =
        db.text("SELECT remedy FROM shardid.doctor() WHERE subject = 'max_locks_per_transaction'");
    db.run(&remedy);
    server.stop();
    server.resume();
    assert!(dumps(&server));
    assert_eq!(server.connect().text("SELECT * FROM shardid.doctor()"), "");
}
