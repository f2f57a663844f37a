use shardid_harness::{Cluster, Connection, TestDatabase};

use crate::{FINDINGS, TABLES};

/// 200 IDs as shard 0 mints them for users who sign up one by one.
const SIGN_UPS: &str =
    "SELECT make_id(now() - n * interval '1001 ms', 0, 0) FROM generate_series(1, 200) AS n";

/// Stores each ID of a query in the shard that an expression of `id` gives.
fn store(db: &mut Connection, table: &str, ids: &str, shard: &str) {
    db.run(&format!(
        "DO $$ DECLARE id bigint; BEGIN FOR id IN {ids} LOOP
             EXECUTE format('INSERT INTO shard_%s.{table} VALUES ($1, $1)', lpad(({shard})::text, 4, '0')) USING id;
         END LOOP; END $$"
    ));
}

#[test]
fn minted_ids_used_as_keys_are_reported_and_the_right_pattern_is_not() {
    for (count, place) in [(8, "on shard 0 of 8"), (40, "the 5 of 40 shards")] {
        let database = TestDatabase::create();
        let mut db = database.connect();
        db.run(&format!("CALL shardid.create_shards({count})"));
        db.run(TABLES);
        let anywhere = "SELECT next_id_anywhere() FROM generate_series(1, 200)";
        store(&mut db, "photos", anywhere, "id_shard(id)");
        assert_eq!(db.text(FINDINGS), "");
        // One big tenant is no such mistake.
        store(&mut db, "photos", "SELECT next_ids(3000, 3)", "3");
        assert_eq!(db.text(FINDINGS), "");

        db.run("CALL shardid.migrate('keyed', 'CREATE TABLE keyed (LIKE photos)')");
        store(&mut db, "keyed", SIGN_UPS, "shardid.shard_for(id)");
        let found = db.text(FINDINGS);
        assert!(found.starts_with("warning|table keyed|") && found.contains(place), "{found}");
        assert!(db.text("SELECT remedy FROM shardid.doctor()").contains("next_id_anywhere"));
    }
}

#[test]
fn skew_is_seen_on_other_servers() {
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    db.run("CALL shardid.create_shards(4, '{a,local}')");
    db.run(TABLES);
    let mut a = cluster.server("a").connect();
    store(&mut a, "photos", SIGN_UPS, "shardid.shard_for(id)");
    a.run("ANALYZE shard_0000.photos");
    let found = db.text(FINDINGS);
    assert!(found.contains("on shard 0 of 4") && found.lines().count() == 1, "{found}");
}

#[test]
fn a_narrow_column_is_reported_whichever_function_fills_it() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("CREATE TABLE t (a integer DEFAULT next_id_anywhere(), b integer DEFAULT next_id_beside(0))");
    assert_eq!(db.text("SELECT subject FROM shardid.doctor()"), "public.t.a\npublic.t.b");
}
