//! `migrate`.

use std::fs;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use shardid_harness::{Edition, TestDatabase, in_both_editions};

use crate::{PROGRAM, shardid, utf_16};

in_both_editions!(files_run_in_natural_order_once_however_they_are_saved);

fn files_run_in_natural_order_once_however_they_are_saved(edition: Edition) {
    let database = TestDatabase::with(edition);
    let mut db = database.connect();
    db.run("CALL shardid.create_shards(3)");
    let folder = database.home().join("my scripts");
    fs::create_dir(&folder).unwrap();
    let save = |name: &str, bytes: &[u8]| fs::write(folder.join(name), bytes).unwrap();
    let migrate = || shardid(&database, &["migrate", folder.to_str().unwrap()]);
    let names = "SELECT string_agg(name, ' ' ORDER BY id) FROM shard_0002.places";
    migrate().ends(1, "has no .sql file");

    let create = "CREATE TABLE places (\n    id bigint DEFAULT next_id(),\n    name text\n);\n";
    save("1 places.sql", format!("\u{feff}{}", create.replace('\n', "\r\n")).as_bytes());
    save("2.SQL", &utf_16("INSERT INTO places (name) VALUES ('Zürich')"));
    save("10.sql", b"INSERT INTO places (name) VALUES ('Oslo\r\nNorway') -- no newline");
    for other in ["._10.sql", "10.sql~", "10.down.sql", "README.md"] {
        save(other, b"DROP TABLE places");
    }
    // Nothing runs until every file is read.
    save("11.sql", b"SELECT\n'Z\xfcrich'");
    migrate().ends(1, "11.sql: line 2 is not UTF-8");
    assert_eq!(db.text("TABLE shardid.migrations"), "");

    save("11.sql", b"INSERT INTO places (nmae) VALUES ('Rome')");
    let failed = migrate().ends(1, "11.sql: migration \"11\" failed on shard 0");
    assert_eq!(failed.output, "Applied 1 places\nApplied 2\nApplied 10\n");
    save("11.sql", b"INSERT INTO places (name) VALUES ('Rome')");
    save("1 places.sql", create.as_bytes());
    assert_eq!(migrate().succeeds(), "Applied 11\n1 applied now, 3 before\n");
    assert_eq!(db.text(names), "Zürich Oslo\nNorway Rome");

    save("3.sql", b"SELECT");
    migrate().ends(0, "warning: 3 runs after 10");
    fs::rename(folder.join("11.sql"), folder.join("11 rome.sql")).unwrap();
    migrate().ends(1, "has already run, as \"11\"");
    fs::remove_file(folder.join("11 rome.sql")).unwrap();
    save("10.sql", b"DELETE FROM places");
    migrate().ends(1, "HINT: Put the change in a new migration");
    assert_eq!(db.text(names), "Zürich Oslo\nNorway Rome");
}

#[test]
fn an_interrupted_migration_stops_on_the_server_and_resumes() {
    let database = TestDatabase::create();
    let (mut db, folder) = (database.connect(), database.home().to_str().unwrap());
    db.run("CALL shardid.create_shards(2)");
    db.run("SELECT pg_advisory_lock(1)");
    let script =
        "SET lock_timeout = 0; SELECT pg_advisory_xact_lock(1); CREATE TABLE photos (id bigint)";
    fs::write(database.home().join("1.sql"), script).unwrap();

    let mut running =
        database.client(PROGRAM).args(["migrate", folder]).stderr(Stdio::null()).spawn().unwrap();
    database.wait_until_blocked(1);
    kill(Pid::from_raw(running.id().cast_signed()), Signal::SIGINT).unwrap();
    assert_eq!(running.wait().unwrap().code(), Some(130));
    database.wait_until_blocked(0);
    assert!(shardid(&database, &["status"]).succeeds().contains("unfinished\tmigration 1\t"));

    db.run("SELECT pg_advisory_unlock(1)");
    fs::write(database.home().join("2.sql"), "CREATE INDEX CONCURRENTLY by_id ON photos (id)")
        .unwrap();
    assert!(
        shardid(&database, &["migrate", folder]).succeeds().ends_with("2 applied now, 0 before\n")
    );
    assert_eq!(db.text("SELECT count(*) FROM pg_class WHERE relname = 'by_id'"), "2");
}
