//! Decoding, composing and defining layouts, and minting in them.

mod minting;

use shardid_harness::{TestDatabase, manual};

/// IDs from each format's own documentation or tests, then two worked out from the definition.
const VECTORS: [(&str, i64, &str, i32, i32); 12] = [
    ("default", 727049253087651846, "2026-09-30 03:17:04.929", 42, 6),
    ("default", 727049441421511513, "2026-09-30 03:17:27.38", 1234, 857),
    ("instagram", 11637205501278089, "2011-09-09 22:28:04.721", 1341, 905),
    ("instagram", 1787135824035452364, "2018-05-25 15:46:53.635", 133, 460),
    ("instagram", 2592252466151482347, "2021-06-09 12:09:56.547", 1464, 1003),
    ("twitter", 1541815603606036480, "2022-06-28 16:07:40.105", 378, 0),
    ("discord", 175928847299117063, "2016-04-30 11:18:25.796", 32, 7),
    ("sonyflake", 314948827708654619, "2020-08-12 17:35:29.98", 1051, 0),
    ("mastodon", 103270115826048975, "2019-12-08 03:48:33.849", 0, 40911),
    ("pgedge", 170505378935607296, "2024-04-15 12:07:30.175", 1, 0),
    ("hlc", 1000 << 22 | 7 << 10 | 3, "2024-01-01 00:00:01", 3, 7),
    ("js53", 1000 << 12 | 3 << 6 | 7, "2024-01-01 00:00:01", 3, 7),
];

#[test]
fn built_in_layouts_decode_and_compose_known_ids() {
    let database = TestDatabase::create().with_roles();
    let mut db = database.ordinary_role();
    for (layout, id, at, node, sequence) in VECTORS {
        for name in [layout.into(), format!(" {} ", layout.to_uppercase())] {
            let decoded = db.text(&format!("SELECT * FROM decode_id({id}, '{name}')"));
            assert_eq!(decoded, format!("{at}+00|{node}|{sequence}"), "{layout}");
            let compose =
                format!("SELECT shardid.make_id_in('{name}', '{at}', {node}, {sequence})");
            assert_eq!(db.value::<i64>(&compose), id, "{layout}");
        }
    }
    let highest = "SELECT shardid.make_id_in(name, ends_at - interval '1 ms', 63, 63)
                   FROM shardid.layouts WHERE name = 'js53'";
    assert_eq!(db.value::<i64>(highest), (1 << 53) - 1);
    let extremes = "SELECT count(created_at) FROM shardid.layouts,
                    unnest('{-9223372036854775808, -1, 0, 9223372036854775807}'::bigint[]) AS id, decode_id(id, name)";
    assert_eq!(db.text(extremes), "36");

    db.fails("SELECT decode_id(1, 'twiter')", "42704")
        .mentions("twiter")
        .mentions("shardid.layouts");
    db.fails("SELECT shardid.make_id_in('twitter', now(), 1024, 0)", "22003").mentions("0 to 1023");
    db.fails("SELECT shardid.make_id_in('mastodon', now(), 1, 0)", "22003").mentions("node 1");
    db.fails("SELECT shardid.make_id_in('js53', now(), 0, 64)", "22003").mentions("sequence 64");
    for at in ["2014-12-31", "2085-01-01", "infinity", "-infinity"] {
        db.fails(&format!("SELECT shardid.make_id_in('discord', '{at}', 0, 0)"), "22008");
    }

    database.connect().run("SELECT shardid.set_epoch('2020-01-01')");
    assert_eq!(db.text("SELECT created_at FROM decode_id(0, 'default')"), "2020-01-01 00:00:00+00");
    assert_eq!(db.text("SELECT created_at FROM decode_id(0, 'hlc')"), "2024-01-01 00:00:00+00");
}

#[test]
fn a_defined_layout_works_everywhere_and_never_changes() {
    let database = TestDatabase::create().with_roles();
    let (mut db, mut app) = (database.connect(), database.ordinary_role());
    let define = "SELECT shardid.define_layout('Orders', 32, 8, 12, '2020-01-01', '1 s', 'Node,Time,Sequence')";
    let (id, parts) = (3_i64 << 44 | 60 << 12 | 9, "2020-01-01 00:01:00+00|3|9");
    let decode = format!("SELECT * FROM decode_id({id}, 'ORDERS')");
    app.fails(define, "42501");
    app.fails(&decode, "42704");

    db.run("BEGIN; SELECT shardid.define_layout('orders', 41, 10, 12, '2001-01-01')");
    assert_ne!(db.text(&decode), parts);
    db.run("ROLLBACK");
    db.fails(&decode, "42704");

    db.run(define);
    db.run(define);
    assert_eq!(app.text(&decode), parts);
    assert_eq!(
        app.value::<i64>("SELECT shardid.make_id_in('orders', '2020-01-01 00:01:00.9', 3, 9)"),
        id
    );
    assert_eq!(database.restored_copy().text(&decode), parts);

    db.run(&format!("CREATE TABLE t AS SELECT {id} AS id"));
    db.force_parallel_workers();
    db.assert_runs_in_workers("SELECT 1 FROM t WHERE (decode_id(id, 'orders')).shard = 3");

    db.fails(&define.replace("32", "33"), "42710").mentions("cannot be changed");
    db.fails(&define.replace("Orders", "Twitter"), "42710");
    for change in ["UPDATE % SET time_bits = 30", "DELETE FROM %", "TRUNCATE %"] {
        db.fails(&change.replace('%', "shardid.defined_layouts"), "55000");
    }
    assert_eq!(app.text(&decode), parts);
}

#[test]
fn a_bad_definition_is_refused_with_its_cause() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    for (arguments, sqlstate, words) in [
        ("'x', 42, 13, 10, now()", "22003", "65 bits"),
        ("'x', 0, 10, 12, now()", "22003", "time_bits 0"),
        ("'x', 41, -1, 12, now()", "22003", "node_bits -1"),
        ("'x', 20, 1, 32, now()", "22003", "sequence_bits 32"),
        ("'x', 41, 10, 12, 'infinity'", "22008", "finite"),
        ("'x', 41, 10, 12, now(), '0'", "22003", "time_unit"),
        ("'x', 41, 10, 12, now(), '1 month'", "22003", "time_unit"),
        ("'x', 41, 10, 12, now(), '1.5 ms'", "22023", "whole number"),
        ("'x', 41, 10, 12, now(), '1 ms', 'sequence, time, node'", "22023", "field_order"),
        ("' ', 41, 10, 12, now()", "22023", "empty"),
        ("'é', 41, 10, 12, now()", "22023", "ASCII"),
        ("repeat('x', 9999), 41, 10, 12, now()", "22023", "9999 bytes"),
        ("'x', NULL, 10, 12, now()", "22004", "time_bits"),
    ] {
        db.fails(&format!("SELECT shardid.define_layout({arguments})"), sqlstate).mentions(words);
    }
    assert_eq!(db.text("SELECT count(*) FROM shardid.layouts WHERE NOT built_in"), "0");

    db.run("SELECT shardid.define_layout('endless', 63, 0, 0, now(), '1 hour')");
    assert_eq!(db.text("SELECT created_at FROM decode_id(-1, 'endless')"), "infinity");
    db.fails("SELECT shardid.make_id_in('endless', 'infinity', 0, 0)", "22008");
}

#[test]
fn the_manual_runs() {
    let output = manual::run_page(&TestDatabase::create(), "docs/layouts.md");
    assert!(output.contains("2022-06-28 16:07:40.105+00 |   378"), "{output}");
}
