//! Users' text stays text, whatever is in it and however the server reads a backslash.

use shardid_harness::{Cluster, Connection, Server};

use crate::{FINDINGS, assert_no_trace_of_a_move, migrate};

/// Each is a name for a table, and for its key. If any were run as SQL, it would fail or leave a
/// table named `injected`.
const NEWLINES: [&str; 2] = ["a\nCREATE TABLE public.injected (); --", "b\r; SELECT 1/0; /*"];
const PLACEHOLDERS: [&str; 3] = ["$table $schema", "$move $1 $$", "{shard} {} %s %I"];
const QUOTES: [&str; 3] = [r#"it's "x""#, r"back\slash\", r"\'); SELECT 1/0; --"];

fn identifier(name: &str) -> String {
    format!(r#""{}""#, name.replace('"', r#""""#))
}

/// Reads the same under either value of `standard_conforming_strings`.
fn literal(text: &str) -> String {
    format!("$text${text}$text$")
}

/// A coordinator and server `a`, with the setting in place before shardid is installed.
fn cluster(conforming_strings: &str) -> (Cluster, Connection) {
    let start = || {
        let server = Cluster::builder(Server::builder()).start_bare();
        server.connect().run(&format!(
            "ALTER DATABASE postgres SET standard_conforming_strings = {conforming_strings}"
        ));
        server.connect().run("CREATE EXTENSION shardid");
        server
    };
    let cluster = Cluster { coordinator: start(), data: vec![start()] };
    cluster.add(0);
    let mut db = cluster.connect();
    assert_eq!(db.text("SHOW standard_conforming_strings"), conforming_strings);
    db.run("CALL shardid.create_shards(2, '{local,a}')");
    (cluster, db)
}

fn assert_nothing_was_injected(cluster: &Cluster) {
    for server in cluster.servers() {
        assert_eq!(server.connect().text("SELECT 1 FROM pg_class WHERE relname = 'injected'"), "");
    }
}

/// The doctor finds something, and its remedies, run as they are, mend it.
#[track_caller]
fn follow_the_doctor(db: &mut Connection) {
    let remedies: Vec<String> = db.column("SELECT remedy FROM shardid.doctor()");
    assert!(!remedies.is_empty());
    remedies.iter().for_each(|remedy| db.run(remedy));
    assert_eq!(db.text(FINDINGS), "");
}

fn shard_tables_are_routed_moved_and_examined(names: &[&str], conforming_strings: &str) {
    let (cluster, mut db) = cluster(conforming_strings);
    for (index, name) in names.iter().enumerate() {
        let (quoted, text) = (identifier(name), literal(name));
        db.run(&migrate(
            &format!("create {index} {name}"),
            &format!(
                "CREATE TABLE {quoted} ({quoted} bigint PRIMARY KEY DEFAULT next_id(), note text DEFAULT {text});
                 CREATE SEQUENCE {}",
                identifier(&format!("s{name}"))
            ),
        ));
        db.run(&format!("CALL shardid.create_router({0}, {0}, 'id')", literal(&quoted)));
        db.run(&format!("INSERT INTO sharded.{quoted} VALUES (next_id_for(0)), (next_id_for(1))"));
        db.run(&migrate(&format!("alter {index}"), &format!("ALTER TABLE {quoted} ADD n integer")));
    }
    assert_eq!(db.text(FINDINGS), "");

    db.run("CALL shardid.move_shard(0, 'a')");
    db.run("CALL shardid.move_shard(1, 'local')");
    db.run("CALL shardid.drop_old_copies()");
    assert_no_trace_of_a_move(&cluster);
    assert_eq!(db.text(FINDINGS), "");

    for name in names {
        let quoted = identifier(name);
        db.run(&format!("INSERT INTO sharded.{quoted} VALUES (next_id_for(0))"));
        assert_eq!(db.column::<String>(&format!("SELECT note FROM sharded.{quoted}")), [*name; 3]);
        let router = literal(&format!("sharded.{quoted}"));
        assert_eq!(db.text(&format!("SELECT count(*) FROM shardid.latest({router}, 9)")), "3");

        let check = identifier(&format!("route_{name}"));
        db.run(&format!("ALTER TABLE shard_0001.{quoted} DROP CONSTRAINT {check}"));
        follow_the_doctor(&mut db);
        db.run(&format!("CALL shardid.drop_router({})", literal(&quoted)));
    }
    assert_nothing_was_injected(&cluster);
}

fn plain_tables_are_adopted_and_examined(conforming_strings: &str) {
    let (cluster, mut db) = cluster(conforming_strings);
    for name in [&NEWLINES[..], &PLACEHOLDERS, &QUOTES].concat() {
        let quoted = identifier(name);
        let table = format!("{quoted}.{quoted}");
        db.run(&format!(
            "CREATE SCHEMA {quoted}; CREATE TABLE {table} ({quoted} serial PRIMARY KEY);
             CREATE TABLE {quoted}.child ({quoted} integer REFERENCES {table})"
        ));
        db.run(&format!("SELECT shardid.adopt({}, {})", literal(&table), literal(&quoted)));
        let insert = format!("INSERT INTO {table} DEFAULT VALUES RETURNING {quoted} = last_id()");
        assert_eq!(db.text(&insert), "t");
        assert_eq!(db.text(FINDINGS), "");

        db.run(&format!("ALTER TABLE {quoted}.child ALTER {quoted} TYPE integer"));
        follow_the_doctor(&mut db);
        db.run(&format!("INSERT INTO {quoted}.child TABLE {table}"));
    }
    assert_nothing_was_injected(&cluster);
}

#[test]
fn a_newline_in_a_name_starts_no_statement() {
    shard_tables_are_routed_moved_and_examined(&NEWLINES, "on");
}

#[test]
fn a_name_is_never_taken_for_a_placeholder() {
    shard_tables_are_routed_moved_and_examined(&PLACEHOLDERS, "on");
}

#[test]
fn quotes_and_backslashes_stay_in_a_name() {
    shard_tables_are_routed_moved_and_examined(&QUOTES, "on");
}

#[test]
fn odd_names_are_adopted() {
    plain_tables_are_adopted_and_examined("on");
}

#[test]
fn shards_work_without_standard_conforming_strings() {
    let names = [&["photos"][..], &NEWLINES, &PLACEHOLDERS, &QUOTES].concat();
    shard_tables_are_routed_moved_and_examined(&names, "off");
}

#[test]
fn adoption_works_without_standard_conforming_strings() {
    plain_tables_are_adopted_and_examined("off");
}

#[test]
fn the_feed_works_without_standard_conforming_strings() {
    let (cluster, mut db) = cluster("off");
    db.run("CREATE EXTENSION shardid_feed");
    db.run("CALL feed.setup()");
    db.run("SELECT feed.follow(n, 0), feed.follow(n, 1), feed.timeline(n) FROM generate_series(2, 3) AS n");
    let body = [&NEWLINES[..], &PLACEHOLDERS, &QUOTES].concat().concat();
    let (text, media) = (literal(&body), format!("jsonb_build_array({})", literal(&body)));
    for author in [0, 1] {
        let post: i64 = db.value(&format!("SELECT feed.publish({author}, {text}, {media})"));
        db.run(&format!("SELECT feed.add_comment(2, {post}, {text})"));
        assert_eq!(db.value::<String>(&format!("SELECT body FROM feed.comments({post})")), body);
    }
    db.run("CALL feed.fan_out()");
    db.run("CALL shardid.move_shard(0, 'a')");
    for page in ["timeline(2)", "timeline(3)", "ranked(2)"] {
        let intact = format!("SELECT body = {text} AND media = {media} FROM feed.{page}");
        assert_eq!(db.text(&intact), "t\nt", "{page}");
    }
    assert_eq!(db.text(FINDINGS), "");
    assert_nothing_was_injected(&cluster);
}
