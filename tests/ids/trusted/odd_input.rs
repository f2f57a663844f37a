//! Whatever an owner stores or attaches, the backend lives.

use shardid_harness::Connection;

use super::{fill, installed_by_alice};

const CALLS: [&str; 14] = [
    "SELECT next_id()",
    "SELECT next_id(3), next_id_after(1, 3), count(*) FROM next_ids(2000, 3)",
    "SELECT next_id_for(-1), shardid.locate(-1)",
    "SELECT id_time(-1), decode_id(-1), id_floor(now()), shardid.public_id(-1)",
    "TABLE shardid.status",
    "TABLE shardid.layouts",
    "TABLE shardid.sequence_layouts",
    "TABLE shardid.versions",
    "SELECT shardid.next_id_in('own', 'mine', 1)",
    "SELECT shardid.doctor()",
    "SELECT shardid.rebalance_plan()",
    "SELECT shardid.create_shard(3), shardid.set_epoch('2020-01-01')",
    "SELECT shardid.lease_node('web', 'two', '1 s')",
    "CALL shardid.migrate('next', 'SELECT')",
];

/// Each call may succeed or fail. A crash would end the connection, and the server's log is checked too.
fn survives(db: &mut Connection, change: &str) {
    db.run(&format!("BEGIN; SET LOCAL statement_timeout = '2 s'; {change}; SAVEPOINT changed"));
    for call in CALLS {
        if let Err(error) = db.client.batch_execute(call) {
            assert!(error.as_db_error().is_some(), "{change}; {call}: {error:?}");
        }
        db.run("ROLLBACK TO changed");
    }
    db.run("ROLLBACK");
}

#[test]
fn odd_rows_are_survived() {
    let (_database, mut alice) = installed_by_alice();
    fill(&mut alice);
    for change in [
        "UPDATE shardid.config SET epoch = '4713-01-01 BC'",
        "UPDATE shardid.config SET epoch = '294276-12-31', shard_count = 8192",
        "UPDATE shardid.shard_map SET server = repeat('x', 100000)",
        "UPDATE shardid.shard_map SET state = ''",
        "INSERT INTO shardid.defined_layouts VALUES ('odd', -1, 2147483647, 64, '', 0, now())",
        "INSERT INTO shardid.defined_layouts VALUES ('odd', 63, 0, 0, 'time, node, sequence', 3600000, '-infinity')",
        "INSERT INTO shardid.sequence_layouts VALUES ('pg_authid', '', ''), ('-', '', ''), ('own', '', '')",
        "UPDATE shardid.migrations SET version = -2147483648, script = repeat('(', 100000), finished = false",
        "UPDATE shardid.shard_versions SET version = 2147483647, parts = -1",
        "UPDATE shardid.pool_nodes SET node = -node - 1, renewed_at = 'infinity', ends_at = '-infinity', rests_until = '-infinity'",
        "UPDATE shardid.node_pools SET size = 2147483647, quarantine = '178000000 years'",
        "INSERT INTO shardid.move_journal (id, shard, source, target, step, name) VALUES (2147483647, -1, '', '', '', '')",
        "INSERT INTO shardid.routers VALUES ('\"', '', '', 'id', true); INSERT INTO shardid.servers VALUES ('', true, true)",
    ] {
        survives(&mut alice, change);
    }
    alice.run("SELECT next_id(3)");
}

#[test]
fn odd_sequences_are_survived() {
    let (_database, mut alice) = installed_by_alice();
    fill(&mut alice);
    for sequence in ["shard_0003.id_seq", "own"] {
        alice.run(&format!(
            "ALTER SEQUENCE {sequence} MINVALUE {} MAXVALUE {}",
            i64::MIN,
            i64::MAX
        ));
        for value in [i64::MIN, -1, (1 << 50) - 2, i64::MAX] {
            survives(&mut alice, &format!("SELECT setval('{sequence}', {value})"));
        }
        for kind in
            ["VIEW {} AS SELECT", "TABLE {} (n integer) PARTITION BY LIST (n)", "TYPE {} AS ()"]
        {
            survives(
                &mut alice,
                &format!("DROP SEQUENCE {sequence}; CREATE {}", kind.replace("{}", sequence)),
            );
        }
    }
    survives(&mut alice, "CREATE TEMPORARY SEQUENCE own");
}

#[test]
fn a_table_too_large_to_copy_is_refused() {
    let (_database, mut alice) = installed_by_alice();
    alice.run(
        "CREATE TABLE packed AS SELECT repeat(' ', 10000000) AS script;
         INSERT INTO shardid.migrations (version, name, script) SELECT n, n, script FROM packed, generate_series(1, 14) AS n",
    );
    alice.fails("SELECT shardid.create_shard(1)", "54000").mentions("shardid.migrations");
}

#[test]
fn trigger_functions_can_be_attached_anywhere() {
    let (_database, mut alice) = installed_by_alice();
    alice.run(
        "SELECT shardid.create_shard(1); CREATE TABLE shard_0001.t (n integer); INSERT INTO shard_0001.t VALUES (1);
         CREATE VIEW shard_0001.v AS TABLE shard_0001.t; SET search_path = shard_0001",
    );
    for function in ["announce_change", "gate", "repoint_loopback", "refuse_change"] {
        assert!(alice.client.batch_execute(&format!("SELECT shardid.{function}()")).is_err());
        for (when, relation) in [
            ("BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW", "t"),
            ("AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW", "t"),
            ("BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON t", "t"),
            ("AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON t", "t"),
            ("INSTEAD OF INSERT OR UPDATE OR DELETE ON v FOR EACH ROW", "v"),
        ] {
            alice.run(&format!(
                "BEGIN; CREATE TRIGGER odd {when} EXECUTE FUNCTION shardid.{function}()"
            ));
            let writes = format!(
                "INSERT INTO {relation} VALUES (2); UPDATE {relation} SET n = 3; DELETE FROM {relation}; TRUNCATE t"
            );
            let outcome = alice.client.batch_execute(&writes);
            assert_eq!(
                outcome.is_err(),
                function == "refuse_change",
                "{function} {when}: {outcome:?}"
            );
            alice.run("ROLLBACK");
        }
    }
}
