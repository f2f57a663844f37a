//! A cluster of the first release, whose foreign servers know nothing of copies.

use shardid_harness::{Database, TestDatabase, output_of};

const COUNT: &str = "SELECT count(*) FROM sharded.t";
const FILL: &str = "INSERT INTO sharded.t SELECT next_id_for(n) FROM generate_series(0, 1) n";

fn restored(original: &Database, suffix: &str, options: &[&str]) -> Database {
    let (dump, copy) = (original.home().join(suffix), original.sibling(suffix, ""));
    output_of(original.client("pg_dump").args(options).arg("-f").arg(&dump));
    output_of(copy.client("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-f"]).arg(&dump));
    copy
}

#[test]
fn it_works_before_and_after_the_update_and_its_copies_are_shut_out() {
    let original = TestDatabase::create_bare();
    let a = original.sibling("a", "");
    for database in [&*original, &a] {
        database.connect().run("CREATE EXTENSION shardid VERSION '0.1.0-frozen'");
    }
    let mut db = original.connect();
    db.run(&format!("SELECT shardid.add_server('a', '127.0.0.1', {}, '{}')", a.port, a.name));
    db.run("CALL shardid.create_shards(2, '{local,a}')");
    db.run("CALL shardid.migrate('t', 'CREATE TABLE t (id bigint PRIMARY KEY)')");
    db.run("CALL shardid.create_router('t', 'id', 'id')");
    db.run(FILL);
    let (whole, schema) =
        (restored(&original, "whole", &[]), restored(&original, "schema", &["-s"]));

    for database in [&*original, &a] {
        database.connect().run("ALTER EXTENSION shardid UPDATE");
    }
    db.run(FILL);
    db.run("CALL shardid.migrate('n', 'ALTER TABLE t ADD n integer')");
    assert_eq!(db.text(COUNT) + &db.text("SELECT problem FROM shardid.doctor()"), "4");
    drop(db);
    let mut clone = original.clone();
    clone.name += "_clone";
    a.connect().run(&format!(r#"CREATE DATABASE "{}" TEMPLATE "{}""#, clone.name, original.name));

    for (copy, own_rows) in [(&whole, "1"), (&schema, "0"), (&clone, "2")] {
        copy.connect().fails("DELETE FROM sharded_parts.t_0001", "55000").mentions("take_over");
        assert_eq!(copy.connect().text("SELECT count(*) FROM sharded_parts.t_0000"), own_rows);
    }
    whole.connect().run("CALL shardid.take_over()");
    assert_eq!(whole.connect().text(COUNT), "3");
}
