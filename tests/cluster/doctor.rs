use shardid_harness::{Cluster, Connection};

use crate::{FINDINGS, migrate, move_until, routed};

/// The remedy of the one finding, which must mention `words`.
#[track_caller]
fn remedy(db: &mut Connection, words: &str) -> String {
    let findings = db.text(FINDINGS);
    assert!(findings.lines().count() == 1 && findings.contains(words), "{findings}");
    db.value("SELECT remedy FROM shardid.doctor()")
}

#[test]
fn each_remedy_mends_its_finding() {
    let mut cluster = Cluster::start(1);
    let mut db = routed(&cluster, 2, "local,a");
    let mut a = cluster.server("a").connect();

    a.run("UPDATE shardid.shard_map SET state = 'handover' WHERE shard = 1");
    a.run(&remedy(&mut db, "no owner"));

    a.run("UPDATE shardid.shard_map SET server = 'local' WHERE shard = 0");
    let two_owners =
        db.value::<String>("SELECT remedy FROM shardid.doctor() WHERE problem ~ 'two owners'");
    a.run(&two_owners);

    db.run(&migrate("index", "CREATE INDEX IF NOT EXISTS by_user ON photos (user_id)"));
    a.run("UPDATE shardid.shard_versions SET version = 1");
    let mend = remedy(&mut db, "shard 1 is at 1");
    db.run(&mend);

    a.run("SELECT pg_create_logical_replication_slot('shardid_move_9_0', 'pgoutput')");
    a.run(&remedy(&mut db, "slot shardid_move_9_0 is left over"));

    db.run("CREATE TABLE accounts (id bigint DEFAULT next_id(1))");
    let mend = remedy(&mut db, "which lives on server");
    db.run(&format!("{mend} INSERT INTO accounts DEFAULT VALUES"));

    a.run("ALTER SEQUENCE shard_0001.id_seq CYCLE");
    a.run(&remedy(&mut db, "shard 1 on server a"));

    db.run(&move_until(1, "local", "switching", true));
    let mend = remedy(&mut db, "at step switching");
    db.run(&mend);
    assert_eq!(db.text(FINDINGS), "");

    cluster.server_mut("a").crash();
    remedy(&mut db, "server a|it is unreachable");
}
