//! shardid on real Citus nodes.

mod doctor;
mod durability;
mod endurance;
mod minting;
mod schemas;
mod settings;

use shardid_harness::Connection;

const FINDINGS: &str = "SELECT subject, problem, remedy FROM shardid.doctor()";

/// Tables `a`, with 2,000 rows, and `b`, which takes IDs. Both are distributed by `k`.
fn distributed_tables(db: &mut Connection) {
    db.run(
        "CREATE TABLE a (k bigint PRIMARY KEY); CREATE TABLE b (id bigint DEFAULT next_id(), k bigint, PRIMARY KEY (k, id));
         SELECT create_distributed_table('a', 'k'), create_distributed_table('b', 'k');
         INSERT INTO a SELECT generate_series(1, 2000)",
    );
}

const PUSHED_DOWN: &str = "INSERT INTO b (k) SELECT k FROM a";

/// The numbers that have minted the IDs in `b`, after checking that none is there twice.
#[track_caller]
fn minters(db: &mut Connection) -> String {
    assert_eq!(
        db.text("SELECT count(id) - count(DISTINCT id) FROM (SELECT id FROM b OFFSET 0) AS rows"),
        "0"
    );
    db.text("SELECT DISTINCT id_shard(id) FROM b ORDER BY 1").replace('\n', " ")
}

fn migrate(name: &str, script: &str) -> String {
    format!("CALL shardid.migrate('{name}', $script${script}$script$)")
}
