//! `next_id_in`, and what ties a sequence to one layout.

use std::collections::HashSet;

use shardid_harness::{Server, TestDatabase};

fn mint(sequence: &str, layout: &str) -> String {
    format!("SELECT shardid.next_id_in('{sequence}', '{layout}', 0)")
}

#[test]
fn every_layout_mints_distinct_rising_ids_of_the_present() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("SELECT shardid.define_layout('node_first', 42, 10, 12, '2020-01-01', '2 ms', 'node, time, sequence')");
    for layout in db.column::<String>("SELECT name FROM shardid.layouts") {
        let node = if layout == "mastodon" { 0 } else { 37 };
        db.run(&format!("CREATE SEQUENCE {layout}_seq"));
        let before = db.text("SELECT clock_timestamp() - interval '10 ms'");
        let burst = format!(
            "SELECT array_agg(shardid.next_id_in('{layout}_seq', '{layout}', {node})) FROM generate_series(1, 5000)"
        );
        let minted: Vec<Vec<i64>> = database.at_once(3, |_, db| db.value(&burst));
        assert!(minted.iter().all(|ids| ids[0] > 0 && ids.is_sorted_by(|a, b| a < b)), "{layout}");
        assert_eq!(minted.iter().flatten().collect::<HashSet<_>>().len(), 15_000, "{layout}");
        let decoded = format!(
            "SELECT shard, created_at BETWEEN '{before}' AND clock_timestamp() + '1 s' FROM decode_id({}, '{layout}')",
            minted[0][4999]
        );
        assert_eq!(db.text(&decoded), format!("{node}|t"), "{layout}");
    }
    assert_eq!(db.text("SELECT count(*) FROM shardid.sequence_layouts"), "10");
    assert_eq!(db.text(&mint("hlc_seq", "HLC")), db.text("SELECT last_id()"));
    // The top bit of this node field is the sign.
    db.fails("SELECT shardid.next_id_in('node_first_seq', 'node_first', 512)", "22003");
}

#[test]
fn ids_rise_across_a_crash_and_a_restore_with_the_clock_set_back() {
    let mut server = Server::builder().fake_clock().start();
    let mut db = server.connect();
    db.run("CREATE SEQUENCE s; CREATE SEQUENCE abandoned");
    db.run(&format!("BEGIN; {}; ROLLBACK", mint("abandoned", "js53")));
    let before: i64 = db.value(&format!(
        "{} FROM generate_series(1, 600) ORDER BY 1 DESC LIMIT 1",
        mint("s", "sonyflake")
    ));
    server.set_clock("-3600");
    server.crash_and_recover();
    let after: i64 = server.connect().value(&mint("s", "sonyflake"));
    assert!(after > before);

    server.connect().run("VACUUM FREEZE shardid.sequence_layouts");
    server.connect().run("ALTER SEQUENCE s RENAME TO \"Re named\"");
    let mut copy = server.restored_copy();
    copy.fails(&mint("\"Re named\"", "twitter"), "55000").mentions("layout \"sonyflake\"");
    copy.fails(&mint("abandoned", "twitter"), "55000").mentions("layout \"js53\"");
    assert!(copy.value::<i64>(&mint("\"Re named\"", "sonyflake")) > after);
}

#[test]
fn a_sequence_serves_one_layout_whatever_its_transaction_does() {
    let database = TestDatabase::create();
    let (mut first, mut second) = (database.connect(), database.connect());
    first.run("CREATE SEQUENCE s; CREATE SEQUENCE t");
    second.run("SET lock_timeout = '20s'");

    // While the first use is uncommitted, others neither wait for it nor get round it.
    first.run(&format!("BEGIN; {}", mint("s", "pgedge")));
    second.fails(&mint("s", "twitter"), "55000").mentions("public.s").mentions("pgedge");
    first.run("ROLLBACK");
    first.fails(&mint("s", "twitter"), "55000");
    second.run(&mint("s", "PgEdge"));

    // The name of a layout that was rolled back can be given to another.
    first.run(&format!(
        "BEGIN; SELECT shardid.define_layout('x', 41, 10, 12, '2020-01-01'); {}; ROLLBACK",
        mint("t", "x")
    ));
    first.run("SELECT shardid.define_layout('x', 41, 10, 12, '2010-01-01')");
    first.fails(&mint("t", "x"), "55000");

    first.run(&format!(
        "BEGIN; CREATE SEQUENCE u; SAVEPOINT p; {0}; ROLLBACK TO p; {0}; COMMIT",
        mint("u", "hlc")
    ));
    second.fails(&mint("u", "twitter"), "55000");

    for round in 0..10 {
        let sequence = format!("race_{round}");
        first.run(&format!("CREATE SEQUENCE {sequence}"));
        let layouts = ["twitter", "discord", "pgedge", "hlc"];
        let won = database
            .at_once(4, |n, db| db.client.batch_execute(&mint(&sequence, layouts[n])).is_ok());
        assert_eq!(won.iter().filter(|won| **won).count(), 1, "{won:?}");
    }
}

#[test]
fn a_sequence_that_is_gone_leaves_no_binding_for_its_oid() {
    let database = TestDatabase::create().with_roles();
    let (mut db, mut app) = (database.connect(), database.ordinary_role());
    let bindings = "SELECT count(*) FROM shardid.sequence_layouts";
    db.run(&format!("BEGIN; CREATE SEQUENCE s; {}; ROLLBACK", mint("s", "hlc")));
    assert_eq!(db.text(bindings), "0");

    db.run("CREATE SCHEMA own AUTHORIZATION app; CREATE PUBLICATION everything FOR ALL TABLES");
    app.run("CREATE SEQUENCE own.s");
    app.run(&mint("own.s", "hlc"));
    app.run("BEGIN; DROP SEQUENCE own.s; ROLLBACK");
    assert_eq!(db.text(bindings), "1");
    app.run("DROP SCHEMA own CASCADE");
    assert_eq!(db.text(bindings), "0");

    db.run("DROP EXTENSION shardid; CREATE EXTENSION shardid");
}

#[test]
fn minting_in_the_default_layout_fixes_the_epoch() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("CREATE SEQUENCE s; CREATE SEQUENCE t");
    db.run(&mint("t", "instagram"));
    // A mint that fails binds nothing.
    db.run("SELECT shardid.set_epoch('2100-01-01')");
    db.fails(&mint("s", "default"), "22008").mentions("before the epoch");
    db.run("SELECT shardid.set_epoch('2020-01-01')");

    let is_recent = "SELECT id_time(shardid.next_id_in('s', 'Default', 9)) BETWEEN now() - interval '1 s' AND now() + '1 min'";
    db.run("BEGIN");
    assert_eq!(db.text(is_recent), "t");
    db.run("ROLLBACK");
    let change = "SELECT shardid.set_epoch('2021-01-01')";
    db.fails(change, "55000").mentions("next_id_in");
    db.run("DROP SEQUENCE s");
    database.restored_copy().fails(change, "55000").mentions("next_id_in");
}

#[test]
fn the_default_layout_waits_for_a_new_epoch_to_commit() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("CREATE SEQUENCE s; CREATE SEQUENCE t");
    let begin = "BEGIN; SAVEPOINT p; SELECT shardid.set_epoch('2011-08-24')";
    db.run(&format!("{begin}; CREATE SEQUENCE u; {}; {}", mint("u", "default"), mint("t", "hlc")));
    db.fails(&mint("s", "default"), "55000").mentions("Commit first");
    db.run("ROLLBACK TO p");
    assert!(db.value::<bool>(
        "SELECT id_time(shardid.next_id_in('s', 'default', 9)) <= clock_timestamp()"
    ));
}

#[test]
fn a_dump_that_leaves_out_a_sequence_restores_the_other_bindings() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run(
        "CREATE SEQUENCE kept; CREATE SEQUENCE omitted; CREATE SCHEMA away; CREATE SEQUENCE away.s",
    );
    for (sequence, layout) in [("kept", "js53"), ("omitted", "hlc"), ("away.s", "default")] {
        db.run(&mint(sequence, layout));
    }
    let mut copy = database.restored_part(&["-T", "omitted", "-N", "away"]);
    copy.fails(&mint("kept", "hlc"), "55000").mentions("js53");
    copy.fails("SELECT shardid.set_epoch('2021-01-01')", "55000").mentions("next_id_in");
    copy.run(&format!("CREATE SEQUENCE omitted; {}", mint("omitted", "twitter")));
}

#[test]
fn it_refuses_what_it_may_not_mint_from() {
    let database = TestDatabase::create().with_roles();
    let (mut db, mut app) = (database.connect(), database.ordinary_role());
    db.run(
        "SELECT shardid.create_shard(5); CREATE SEQUENCE s; CREATE SEQUENCE small AS integer;
         CREATE TEMPORARY SEQUENCE fleeting; CREATE TABLE t (id bigserial)",
    );
    for sequence in ["shard_0005.id_seq", "shardid.id_seq"] {
        for layout in ["default", "js53"] {
            db.fails(&mint(sequence, layout), "55000").mentions("belongs to a shard");
        }
    }
    db.fails(&mint("small", "hlc"), "55000").mentions("AS bigint");
    db.fails(&mint("fleeting", "hlc"), "55000").mentions("temporary");
    db.fails(&mint("t_id_seq", "hlc"), "55000").mentions("OWNED BY NONE");
    db.fails(&mint("t", "hlc"), "55000").mentions("not a sequence");
    app.fails(&mint("t", "hlc"), "55000").mentions("not a sequence");
    db.fails(&mint("4000000000", "hlc"), "42P01").mentions("4000000000");
    db.fails(&mint("s", "nope"), "42704");
    db.fails("SELECT shardid.next_id_in('s', 'js53', 64)", "22003");
    for arguments in ["NULL, 'hlc', 0", "'s', NULL, 0", "'s', 'hlc', NULL"] {
        db.fails(&format!("SELECT shardid.next_id_in({arguments})"), "22004");
    }
    db.fails(&format!("SET TRANSACTION READ ONLY; {}", mint("s", "hlc")), "25006");
    app.fails(&mint("s", "hlc"), "42501").mentions("GRANT USAGE ON SEQUENCE public.s TO app");
    assert_eq!(db.text("SELECT count(*) FROM shardid.sequence_layouts"), "0");

    db.run(&mint("s", "discord"));
    db.fails(&format!("{0}; SET ROLE app; {0}", mint("s", "discord")), "42501");
    db.run("GRANT USAGE ON SEQUENCE s TO app");
    app.run(&mint("s", "discord"));

    // Discord's time field includes the sign bit: the tick before it is the last.
    db.run("SELECT setval('s', (1::bigint << 53) - 2)");
    assert_eq!(db.value::<i64>("SELECT shardid.next_id_in('s', 'discord', 1023)"), i64::MAX);
    db.fails(&mint("s", "discord"), "22008").mentions("end of the epoch");
}
