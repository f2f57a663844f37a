//! The SQL interface as a whole: its habits, and its continuity from release to release.

use std::collections::BTreeSet;
use std::fs;

use shardid_harness::manual::repository_path;
use shardid_harness::{Connection, TestDatabase};

const FUNCTIONS: &str = "pg_proc WHERE oid IN (
    SELECT objid FROM pg_depend
    WHERE deptype = 'e' AND classid = 'pg_proc'::regclass
      AND refobjid IN (SELECT oid FROM pg_extension WHERE extname LIKE 'shardid%'))";

#[test]
fn every_function_has_a_comment_and_every_definer_pins_its_path() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("CREATE EXTENSION shardid_feed");
    assert!(db.value::<i64>(&format!("SELECT count(*) FROM {FUNCTIONS}")) > 20);
    let offenders = format!(
        "SELECT oid::regprocedure FROM {FUNCTIONS} AND (obj_description(oid, 'pg_proc') IS NULL OR prosecdef AND proconfig IS NULL)"
    );
    assert_eq!(db.text(&offenders), "");
}

/// A line for each object of the extensions, with everything that defines it.
fn definitions(db: &mut Connection) -> BTreeSet<String> {
    db.column(include_str!("definitions.sql")).into_iter().collect()
}

/// `setup.sh` installs each script of `sql/releases` as version `<release>-frozen`, with an
/// empty update to `<release>`; from there the shipped update scripts take over.
#[test]
fn every_release_updates_to_a_fresh_install_and_keeps_its_data() {
    let database = TestDatabase::create();
    let mut fresh = database.connect();
    fresh.run("CREATE EXTENSION shardid_feed");
    let expected = definitions(&mut fresh);

    let files = fs::read_dir(repository_path("sql/releases"))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap());
    let releases: Vec<String> = files
        .filter_map(|name| Some(name.strip_prefix("shardid--")?.strip_suffix(".sql")?.to_owned()))
        .collect();
    assert!(
        releases
            .contains(&fresh.text("SELECT extversion FROM pg_extension WHERE extname = 'shardid'")),
        "this version is not frozen"
    );

    for release in releases {
        let mut db = database.sibling(&release, "").connect();
        db.run(&format!(
            "CREATE EXTENSION shardid VERSION '{release}-frozen';
             CREATE EXTENSION shardid_feed VERSION '{release}-frozen';
             SELECT shardid.set_epoch('2021-03-04 05:06Z');
             SELECT shardid.create_public_id_key()"
        ));
        for sql in [
            "CALL shardid.create_shards(8)",
            "CALL shardid.migrate('t', 'CREATE TABLE t (id bigint PRIMARY KEY DEFAULT next_id(), n integer)')",
            "INSERT INTO shard_0005.t (n) SELECT generate_series(1, 100)",
            "CALL feed.setup()",
            "SELECT feed.follow(1, 2), feed.publish(2, 'kept')",
            "CALL feed.fan_out()",
        ] {
            db.run(sql);
        }
        let stored =
            "SELECT id, id_time(id), shardid.public_id(id), n FROM shard_0005.t ORDER BY n;
                      TABLE shardid.shard_map ORDER BY shard;
                      SELECT post_id, body FROM feed.timeline(1)";
        let before = db.text(stored);

        db.run("ALTER EXTENSION shardid UPDATE; ALTER EXTENSION shardid_feed UPDATE");
        let updated = definitions(&mut db);
        let differences: Vec<_> = updated.symmetric_difference(&expected).collect();
        assert!(
            differences.is_empty(),
            "released SQL changed without an update script from {release}: {differences:#?}"
        );
        assert_eq!(db.text(stored), before);
        assert!(db.value::<bool>("SELECT shard_0005.next_id() > max(id) FROM shard_0005.t"));
    }
}
