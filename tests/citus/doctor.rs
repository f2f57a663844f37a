use shardid_harness::{Citus, Connection, Server};

use crate::{FINDINGS, migrate};

/// Checks that the finding is there, and that its remedy leaves none.
#[track_caller]
fn mend(db: &mut Connection, problem: &str) {
    let remedy = db
        .text(&format!("SELECT remedy FROM shardid.doctor() WHERE problem ~ '{problem}' LIMIT 1"));
    assert_ne!(remedy, "", "{}", db.text(FINDINGS));
    db.run(&remedy);
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn each_remedy_mends_its_finding() {
    let mut cluster = Citus::unjoined(&Citus::builder(Server::builder().fake_clock()), 2);
    cluster.join();
    let (mut db, mut worker) = (cluster.connect(), cluster.workers[1].connect());
    db.run("CREATE EXTENSION shardid");
    worker.run("SET citus.enable_ddl_propagation = off");
    assert_eq!(db.text(FINDINGS), "");

    worker.run("UPDATE pg_dist_local_group SET groupid = 1");
    mend(&mut db, "number 8191 has two minters");

    let carrier =
        worker.text("SELECT oid::regprocedure FROM pg_proc WHERE proname ~ '^citus_settings'");
    worker.run(&format!(
        "CREATE OR REPLACE FUNCTION {carrier} RETURNS void LANGUAGE sql AS '-- epoch_ms 0'"
    ));
    mend(&mut db, "its epoch is 1970-01-01");
    worker.run(&format!("DROP FUNCTION {carrier}"));
    worker.fails("SELECT id_time(1)", "55000").mentions("does not know its coordinator's epoch");
    mend(&mut db, "cannot tell its epoch");

    worker.run("UPDATE pg_extension SET extversion = '0.1.0' WHERE extname = 'shardid'");
    assert!(db.text(FINDINGS).contains("its version of shardid is 0.1.0"));
    worker.run(&format!(
        "UPDATE pg_extension SET extversion = '{}' WHERE extname = 'shardid'",
        env!("CARGO_PKG_VERSION")
    ));

    db.run("CALL shardid.create_shards(2)");
    db.run(&migrate("t", "CREATE TABLE t (n integer)"));
    db.run("SELECT citus_schema_distribute('shard_0001')");
    mend(&mut db, "shard 0 is not distributed");
    db.run("CREATE TABLE shard_0000.stray (n integer)");
    db.run("DO $$ BEGIN CREATE TABLE shard_0001.stray (n integer); END $$");
    mend(&mut db, "apart from its shard");

    cluster.workers[1].set_clock("+3600");
    worker.run("SELECT next_id()");
    assert!(db.text(FINDINGS).contains("ms ahead of the coordinator's"));
    cluster.workers[1].set_clock("+0");
    assert!(db.text(FINDINGS).contains("ahead of its clock"));
    cluster.workers[1].stop();
    assert!(
        db.text(FINDINGS)
            .contains(&format!("worker 127.0.0.1:{}|it is unreachable", cluster.workers[1].port))
    );
}
