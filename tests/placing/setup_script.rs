use shardid_harness::manual::run_script;
use shardid_harness::{Cluster, Database, TestDatabase, output_of};

use crate::{ARRANGEMENT, FINDINGS};

fn script_of(database: &Database) -> String {
    database.connect().value("SELECT shardid.setup_script()")
}

#[track_caller]
fn assert_alike(copy: &Database, original: &Database) {
    assert_eq!(copy.connect().text(ARRANGEMENT), original.connect().text(ARRANGEMENT));
    assert_eq!(script_of(copy), script_of(original));
}

fn original() -> TestDatabase {
    let database = TestDatabase::create();
    database.connect().run(
        "SELECT shardid.set_epoch('2021-03-04 05:06:07.089Z');
         SELECT shardid.create_shard(0), shardid.create_shard(5), shardid.create_public_id_key();
         SELECT shardid.define_layout('invoices', 34, 5, 14, '2020-01-02Z', '1 second', 'time, sequence, node');
         CREATE TABLE t (id bigint PRIMARY KEY DEFAULT shard_0005.next_id());
         INSERT INTO t DEFAULT VALUES",
    );
    database
}

const INSERT: &str =
    "INSERT INTO t DEFAULT VALUES RETURNING id_shard(id), id_time(id) > now() - interval '1 s'";

#[test]
fn it_completes_a_schema_only_dump_from_either_side() {
    let original = original();
    let (script, dump) = (script_of(&original), output_of(original.client("pg_dump").arg("-s")));
    assert!(!script.contains(&original.connect().text("SELECT key FROM shardid.public_id_key")));

    let after = original.sibling("after", "");
    run_script(&after, &dump);
    after.connect().fails(INSERT, "42704");
    run_script(&after, &script);

    // The dump finds the shards' objects there already, which psql by default reports and passes over.
    let before = original.sibling("before", "");
    before.connect().run(&script);
    run_script(&before, &format!("\\unset ON_ERROR_STOP\n{dump}"));

    for copy in [after, before] {
        assert_eq!(copy.connect().text(INSERT), "5|t");
        copy.connect().run(&script);
        assert_alike(&copy, &original);
        assert_eq!(copy.connect().text(FINDINGS), "");
    }
}

#[test]
fn it_fills_the_bare_schemas_of_a_framework_and_refuses_another_epoch() {
    let original = original();
    let copy = original.sibling("copy", "");
    copy.connect()
        .run("CREATE SCHEMA shard_0000; CREATE SCHEMA shard_0005; CREATE EXTENSION shardid");
    copy.connect().run(&script_of(&original));
    assert_alike(&copy, &original);

    let used = original.sibling("used", "");
    used.connect().run("CREATE EXTENSION shardid; SELECT next_id()");
    used.connect().fails(&script_of(&original), "55000").mentions("epoch");
}

#[test]
fn names_and_settings_do_not_change_its_meaning() {
    let original = TestDatabase::create_bare();
    let mut db = original.connect();
    db.run(
        r#"CREATE SCHEMA "Où; :x \"; CREATE EXTENSION shardid SCHEMA "Où; :x \";
           SELECT shardid.set_epoch('2021-03-04 05:06:07.089Z');
           SELECT shardid.define_layout($n$it's \ :x $$; --$n$, 50, 5, 8, '0044-03-15 01:02:03.004Z BC', '1 hour');
           SELECT shardid.define_layout('early', 50, 5, 8, '0012-03-04Z');
           CALL shardid.create_shards(3)"#,
    );
    let odd = "SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'; SET IntervalStyle = sql_standard;
               SET standard_conforming_strings = off; SET search_path = '';";
    db.run(odd);
    let script: String = db.value("SELECT shardid.setup_script()");
    assert_eq!(script, script_of(&original));

    let (by_psql, by_driver) = (original.sibling("psql", ""), original.sibling("driver", ""));
    run_script(&by_psql, &format!("SET client_encoding = 'UTF8'; {odd}\n{script}"));
    let mut db = by_driver.connect();
    db.run(odd);
    db.run(&script);
    assert_alike(&by_psql, &original);
    assert_alike(&by_driver, &original);
}

#[test]
fn two_thousand_shards_fit_one_transaction_on_default_settings() {
    // The lock table is the server's, so other tests must not share it.
    let server = shardid_harness::Server::start();
    let mut db = server.connect();
    assert_eq!(db.text("SHOW max_connections; SHOW max_locks_per_transaction"), "100\n64");
    db.run("SELECT shardid.set_epoch('2021-01-01Z')");
    db.run("CALL shardid.create_shards(2000)");
    let (copy, script) = (server.sibling("copy", ""), script_of(&server));
    copy.connect().run(&script);
    copy.connect().run(&script);
    assert_alike(&copy, &server);
    assert_eq!(copy.connect().text(FINDINGS), "");
}

#[test]
fn a_server_of_a_cluster_gives_its_own_shards_and_no_address() {
    let cluster = Cluster::start(1);
    cluster.connect().run("CALL shardid.create_shards(4, '{local,a}')");
    for (server, shards) in [("local", "0|local\n2|local"), ("a", "1|local\n3|local")] {
        let script = script_of(cluster.server(server));
        assert!(!script.contains("127.0.0.1"), "{script}");
        let mut copy = cluster.coordinator.sibling(server, "").connect();
        copy.run(&script);
        assert_eq!(copy.text("SELECT shard, server FROM shardid.shard_map ORDER BY 1"), shards);
        assert_eq!(copy.text("SELECT shardid.shard_for(7)"), "3");
    }
}

#[test]
fn a_databases_owner_can_run_it_and_so_can_a_superuser_there() {
    let original = original().with_roles();
    original.connect().run("CALL shardid.create_shards(6)");
    let script: String = original.ordinary_role().value("SELECT shardid.setup_script()");
    let (owned, helped) =
        (original.sibling("owned", "OWNER app"), original.sibling("helped", "OWNER app"));
    owned.connect_as("app").run(&script);
    helped.connect_as("app").run("CREATE EXTENSION shardid");
    helped.connect().run(&script);
    for copy in [owned, helped] {
        assert_alike(&copy, &original);
        copy.connect().run("SELECT shardid.create_node_pool('web', 2, '0', 'default', 10)");
        copy.connect_as("app")
            .run("SELECT shardid.create_node_pool('jobs', 2, '0', 'default', 20)");
    }
}
