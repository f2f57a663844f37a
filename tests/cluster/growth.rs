//! From one server to several, as a user goes about it.

use shardid_harness::{Cluster, Server, manual};

use crate::load::Load;
use crate::{FINDINGS, assert_no_trace_of_a_move, migrate, routed};

const LOADS: &str = "SELECT string_agg(server || n, ' ' ORDER BY server) FROM (SELECT server, count(*) n FROM shardid.shard_map GROUP BY 1) s";

#[test]
fn one_server_grows_to_three_and_drains_one_under_load() {
    let cluster = Cluster::unjoined(&Cluster::builder(Server::builder()), 2);
    let mut db = routed(&cluster, 7, "local");
    db.run("INSERT INTO sharded.photos SELECT next_id_for(n), n FROM generate_series(1, 2000) n");
    db.fails("CALL shardid.drain('local')", "55000").mentions("no other");
    let users = [0, 1, 2, 3, 4, 5, 6];
    let load = Load::default()
        .through_router(&cluster.coordinator, &users)
        .through_router(&cluster.coordinator, &[4, 6]);

    cluster.add(0);
    cluster.add(1);
    assert_eq!(db.text("SELECT count(*) FROM shardid.rebalance_plan()"), "4");
    db.run("CALL shardid.rebalance()");
    assert_eq!(db.text(LOADS), "a2 b2 local3");
    db.run("CALL shardid.drain('A')");
    assert_eq!(db.text(LOADS), "b3 local4");
    assert_eq!(db.text("SELECT count(*) FROM shardid.moves"), "6");
    assert_eq!(db.text("SELECT * FROM shardid.rebalance_plan()"), "");

    let ledger = load.audit(&mut db);
    assert!(ledger.failures.iter().all(|it| it.sqlstate == "40001"), "{:?}", ledger.failures);
    assert_eq!(
        db.value::<i64>("SELECT count(*) FROM sharded.by_user"),
        2000 + ledger.inserted.len() as i64
    );
    assert_no_trace_of_a_move(&cluster);
    db.run("SELECT shardid.remove_server('a')");
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn passwords_and_odd_names_work_throughout() {
    const PASSWORD: &str = r#"hush' \ "hush"#;
    const SERVER: &str = r#"It's "Far" Away"#;
    let cluster = Cluster::unjoined(&Cluster::builder(Server::builder()), 1);
    for server in cluster.servers() {
        let mut db = server.connect();
        db.run(&format!(
            r#"CREATE ROLE "The Boss" SUPERUSER LOGIN PASSWORD $${PASSWORD}$$; CREATE ROLE "My App" LOGIN PASSWORD $${PASSWORD}$$"#
        ));
        db.run(r#"CREATE DATABASE "Bob's db""#);
        server.connect_as("postgres", "Bob's db").run("CREATE EXTENSION shardid");
        let rules =
            "host postgres postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256";
        std::fs::write(server.data_directory().join("pg_hba.conf"), rules).unwrap();
        db.run("SELECT pg_reload_conf()");
    }
    let log_in = |user: &str| {
        let mut config = cluster.coordinator.client_config();
        let client =
            config.user(user).password(PASSWORD).dbname("Bob's db").connect(postgres::NoTls);
        shardid_harness::Connection { client: client.unwrap() }
    };
    let (mut db, port) = (log_in("The Boss"), cluster.data[0].port);
    let add = |password: &str| {
        format!(
            "SELECT shardid.add_server($${SERVER}$$, '127.0.0.1', {port}, password => $${password}$$)"
        )
    };
    let mut said = db.fails(&add("hush, but wrong"), "08001").text;
    db.run("CALL shardid.create_shards(2)");
    db.run(&migrate(
        "it's",
        r#"CREATE TABLE "My ""Photos""" ("The Id" bigint PRIMARY KEY DEFAULT next_id(), "user's" int);
           GRANT ALL ON "My ""Photos""" TO "My App";
           DO $$ BEGIN EXECUTE format('GRANT USAGE ON SCHEMA %I TO "My App"', current_schema); END $$"#,
    ));
    let router = r#"CALL shardid.create_router('My "Photos"', 'the id', 'id')"#;
    said += &db.fails(router, "08001").mentions("set_local_address").text;
    db.run(&format!(
        "SELECT shardid.set_local_address('127.0.0.1', {}, password => $${PASSWORD}$$)",
        cluster.coordinator.port
    ));
    db.run(router);
    let grant = format!(r#"SELECT shardid.grant_access('"My App"', $${PASSWORD}$$)"#);
    db.run(&grant);
    db.run(r#"CALL shardid.create_router('"My ""Photos"""', 'user''s', 'key', 'By User''s')"#);
    db.run(&add(PASSWORD));
    db.fails("CALL shardid.rebalance()", "55000").mentions("grant_access");
    db.run(&grant);

    let mut app = log_in("My App");
    let insert =
        r#"INSERT INTO sharded."By User's" SELECT next_id_for(n), n FROM generate_series(1, 4) n"#;
    app.run(insert);
    db.run("CALL shardid.rebalance()");
    db.run(&format!("CALL shardid.move_shard(0, $${SERVER}$$)"));
    db.run("CALL shardid.move_shard(1, 'local')");
    app.run(insert);
    assert_eq!(
        app.text(r#"SELECT count(*) FROM shardid.latest('sharded."My ""Photos"""', 10)"#),
        "8"
    );
    app.fails("CALL shardid.move_shard(0, 'local')", "42501");
    db.run(r#"REVOKE SELECT ON sharded."My ""Photos""" FROM "My App""#);
    app.fails(r#"SELECT shardid.latest('sharded."My ""Photos"""', 10)"#, "42501");
    assert_eq!(db.text(FINDINGS), "");
    db.run(r#"SELECT shardid.grant_access('"My App"', 'hush, a typo')"#);
    assert!(cluster.coordinator.log().contains(r#"role "My App" cannot log in"#));
    db.run(r#"CREATE ROLE second SUPERUSER; SELECT shardid.grant_access('second', NULL), shardid.revoke_access('second')"#);
    db.fails("SET ROLE second; TABLE shardid.versions", "42704").mentions("grant_access");
    db.run("DROP ROLE second");

    // A subscription that fails must not give its password away either.
    said += &db.fails("SELECT shardid.node_subscribe('s', 'host=127.0.0.1 user=nobody password=hush port=' || current_setting('port'), false)", "08006").text;
    let ours = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'shardid'::regnamespace AND relkind IN ('r', 'v')";
    for relation in db.column::<String>(ours) {
        said += &db.text(&format!("TABLE {relation}"));
    }
    said.extend(cluster.servers().map(Server::log));
    assert!(!said.contains("hush"), "{said}");
}

#[test]
fn the_manual_runs() {
    let cluster = Cluster::unjoined(&Cluster::builder(Server::builder()), 2);
    let pages = ["migrations", "sharding", "routers", "servers", "moves"];
    let mut script =
        pages.map(|page| manual::blocks(&format!("docs/{page}.md"), "sql").concat()).concat();
    for (host, server) in ["db1", "db2", "db3"].iter().zip(cluster.servers()) {
        script = script
            .replace(&format!("'{host}.internal', 5432"), &format!("'127.0.0.1', {}", server.port));
    }
    assert!(!script.contains(".internal"));
    cluster.servers().for_each(|server| server.connect().run("CREATE ROLE app LOGIN"));
    manual::run_script(&cluster.coordinator, &script);
    assert_eq!(cluster.connect().text(FINDINGS), "");
}

#[test]
fn names_need_not_be_ascii_in_another_encoding() {
    let cluster = Cluster::unjoined(
        &Cluster::builder(Server::builder().initdb_option("--encoding=LATIN1")),
        1,
    );
    let mut db = cluster.connect();
    db.run(&format!("SELECT shardid.add_server('Zürich', '127.0.0.1', {})", cluster.data[0].port));
    db.run("CALL shardid.create_shards(2, '{local,zürich}')");
    db.run(&migrate(
        "été",
        "CREATE TABLE café (clé bigint PRIMARY KEY); CREATE INDEX CONCURRENTLY thé ON café (clé)",
    ));
    db.run("CALL shardid.create_router('café', 'clé', 'id')");
    db.run("INSERT INTO sharded.café VALUES (next_id_for(0)), (next_id_for(1))");
    db.run("CALL shardid.drain('local')");
    assert_eq!(
        db.text("SELECT (shardid.locate(id)).server FROM shardid.latest('sharded.café', 5) id"),
        "Zürich\nZürich"
    );
    assert_eq!(db.text("SELECT DISTINCT server, migration FROM shardid.versions"), "Zürich|été");
    assert_eq!(db.text(FINDINGS), "");
}
