use shardid_harness::{Edition, TestDatabase};

const PHOTOS: &str = "CALL shardid.migrate('photos', 'CREATE TABLE photos (id bigint DEFAULT next_id(), n integer)')";

#[test]
fn a_script_runs_once_in_every_shard_and_in_later_ones() {
    let database = TestDatabase::with(Edition::Plain);
    let mut db = database.connect();
    db.run(
        "SELECT shardid.create_shard(1), shardid.create_shard(2); SET shardid.default_shard = 1",
    );
    let seed = "CALL shardid.migrate('seed', $$
        INSERT INTO photos (n) VALUES (id_shard(public.next_id())); COMMENT ON TABLE photos IS '100%; ''ours''' $$)";
    for sql in [PHOTOS, seed, PHOTOS, seed, "CALL shardid.migrate('seed')"] {
        db.run(sql);
    }
    db.run("BEGIN; SELECT shardid.create_shard(3); DROP SCHEMA shard_0002 CASCADE; SELECT shardid.create_shard(2)");
    assert_eq!(
        db.text("SHOW search_path; SHOW shardid.default_shard; COMMIT"),
        "\"$user\", public\n1"
    );
    for shard in 1..=3 {
        assert_eq!(
            db.text(&format!("SELECT id_shard(id), n FROM shard_000{shard}.photos")),
            format!("{shard}|{shard}")
        );
    }
    assert_eq!(
        db.text("SELECT count(*), min(migration) FROM shardid.versions WHERE version = 2"),
        "3|seed"
    );
    db.fails("CALL shardid.migrate('photos', 'SELECT')", "55000").mentions("another script");
    db.fails("CALL shardid.migrate('unheard of')", "42704");
    db.fails("CALL shardid.migrate('empty', ' ; ')", "22023");
    db.fails("CALL shardid.migrate(NULL, 'SELECT')", "22004");
}

#[test]
fn a_failure_names_its_shard_and_keeps_the_batches_before_it() {
    let database = TestDatabase::with(Edition::Plain);
    let mut db = database.connect();
    db.run("CALL shardid.create_shards(260)");
    db.fails("CALL shardid.migrate('photos', 'CREATE TABEL')", "42601")
        .mentions("failed on shard 0");
    db.run("CREATE TABLE shard_0255.photos ()");
    db.fails(PHOTOS, "42P07").mentions("migration \"photos\" failed on shard 255");
    assert!(db.value::<bool>(
        "SELECT count(*) BETWEEN 1 AND 255 FROM shardid.versions WHERE version = 1"
    ));

    let refusal = db.fails("CALL shardid.migrate('next', 'SELECT')", "55000");
    db.run("SELECT shardid.amend_migration('photos', 'CREATE TABLE IF NOT EXISTS photos ()')");
    db.run(refusal.text.split_once("Finish it: ").unwrap().1);
    assert_eq!(db.text("SELECT count(*) FROM pg_class WHERE relname = 'photos'"), "260");

    db.fails("CALL shardid.migrate('index', 'CREATE INDEX CONCURRENTLY i ON photos (n)')", "25001");
    db.run("CALL shardid.migrate('next', 'SELECT')");
    assert_eq!(
        db.text("SELECT version, name, finished FROM shardid.migrations ORDER BY 1"),
        "1|photos|t\n2|next|t"
    );
}

#[test]
fn a_shard_that_lost_its_schema_puts_nothing_in_public() {
    let database = TestDatabase::with(Edition::Plain);
    let mut db = database.connect();
    db.run("SELECT shardid.create_shard(1); DROP SCHEMA shard_0001 CASCADE");
    db.fails(PHOTOS, "3F000").mentions("shard_0001");
}

#[test]
fn two_deploys_at_once_run_each_script_once() {
    let database = TestDatabase::with(Edition::Plain);
    database.connect().run("CALL shardid.create_shards(20)");
    database.at_once(2, |_, db| db.run(PHOTOS));
    assert_eq!(
        database.connect().text("SELECT count(*) FROM pg_class WHERE relname = 'photos'"),
        "20"
    );
}

#[test]
fn a_script_means_the_same_in_every_shard() {
    let database = TestDatabase::with(Edition::Plain);
    let mut db = database.connect();
    db.run("SELECT shardid.create_shard(0), shardid.create_shard(1); CREATE TEMP TABLE callers ()");
    let script = "
        CREATE TEMP TABLE IF NOT EXISTS x ON COMMIT DROP AS SELECT id_shard(next_id()) AS n;
        PREPARE p AS SELECT; CREATE TABLE parent (n int PRIMARY KEY);
        CREATE TABLE child (n int REFERENCES parent INITIALLY DEFERRED, at timestamptz DEFAULT '2030-01-01');
        INSERT INTO child TABLE x; INSERT INTO parent TABLE x";
    let migrate = |script: &str| format!("CALL shardid.migrate('seed', $${script}$$)");
    db.run("SET timezone = 'America/Denver'");
    db.run(&migrate(&format!("\u{feff}{}", script.replace('\n', "\r\n"))));
    db.run("RESET timezone");
    db.run(&migrate(script));
    db.run("CALL shardid.migrate('alter', 'ALTER TABLE child ADD more int')");
    db.run("BEGIN; CALL shardid.create_shards(4)");
    for shard in 0..4 {
        assert_eq!(
            db.text(&format!("SELECT n, at FROM shard_000{shard}.child")),
            format!("{shard}|2030-01-01 07:00:00+00")
        );
    }
    db.run("TABLE callers; COMMIT");
}
