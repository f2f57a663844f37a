use shardid_harness::{Cluster, Server};

use crate::{FINDINGS, PHOTOS, migrate};

fn add(name: &str, server: &Server, database: &str) -> String {
    format!("SELECT shardid.add_server('{name}', '127.0.0.1', {}, '{database}')", server.port)
}

#[test]
fn only_a_new_database_with_the_extension_can_join() {
    let server = Server::start();
    let mut db = server.connect();
    db.run("SELECT shardid.set_epoch('2020-01-01 UTC')");
    let database = |name: &str, setup: &str| {
        server.connect().run(&format!("CREATE DATABASE {name}"));
        let mut connection = server.connect_as("postgres", name);
        connection.run(setup);
        connection
    };
    database("bare", "SELECT");
    database("minted", "CREATE EXTENSION shardid; SELECT next_id()");
    database("sharded", "CREATE EXTENSION shardid; SELECT shardid.create_shard(3)");
    let mut fresh = database("fresh", "CREATE EXTENSION shardid");

    db.fails(&add("x", &server, "absent"), "08001").mentions("server \"x\"");
    db.fails(&add("x", &server, "bare"), "55000").mentions("CREATE EXTENSION shardid");
    db.fails(&add("x", &server, "minted"), "55000").mentions("has minted");
    db.fails(&add("x", &server, "sharded"), "55000").mentions("shard 3");
    db.fails(&add("x", &server, "postgres"), "55000").mentions("this very database");
    for name in ["", " Local ", "coordinator", &"n".repeat(64)] {
        db.fails(&add(name, &server, "fresh"), "22023");
    }
    db.fails("SELECT shardid.add_server('x')", "42704");
    db.fails("SELECT shardid.add_server('x', '127.0.0.1', 70000)", "22003");
    db.fails("SELECT shardid.add_server(NULL, '127.0.0.1', 1)", "22004");
    assert_eq!(db.text("SELECT count(*) FROM pg_foreign_server"), "0");

    db.run(&add("x", &server, "fresh"));
    db.run(&add("x", &server, "fresh"));
    db.fails(&add("y", &server, "fresh"), "55000").mentions("as server \"x\"");
    assert!(fresh.value::<bool>("SELECT shardid.epoch() = '2020-01-01 UTC'"));
    fresh.fails("SELECT next_id()", "55000").mentions("coordinator");
    fresh.fails("SELECT shardid.create_shard(7)", "55000").mentions("data server \"x\"");
    fresh.fails(&migrate("m", "SELECT 1"), "55000").mentions("coordinator");

    db.fails("SELECT shardid.remove_server('y')", "42704");
    db.fails("SELECT shardid.remove_server('local')", "55000");
    db.run("SELECT shardid.remove_server(' X ')");
    assert_eq!(db.text("SELECT count(*) FROM pg_foreign_server"), "0");

    db.run(&format!(
        "CREATE SERVER mine FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '{}', dbname 'fresh');
         CREATE USER MAPPING FOR postgres SERVER mine OPTIONS (user 'postgres');
         SELECT shardid.add_server('mine')",
        server.port
    ));
    db.fails("CALL shardid.create_shards(2, '{}')", "22023");
    db.fails("CALL shardid.create_shards(2, '{mine,other}')", "42704").mentions("other");
    db.fails("SELECT; CALL shardid.create_shards(2, '{mine}')", "25001");
    db.run("CALL shardid.create_shards(2, '{mine}')");
    db.fails("SELECT shardid.remove_server('mine')", "55000").mentions("drain");

    // An address that comes to lead elsewhere must not get the shard's IDs from there.
    database("stranger", "CREATE EXTENSION shardid; CALL shardid.create_shards(2)");
    db.run("ALTER SERVER mine OPTIONS (SET dbname 'stranger')");
    db.fails("SELECT next_id_for(1)", "55000").mentions("another database");
    db.fails(&migrate("m", "SELECT 1"), "55000").mentions("another database");
}

#[test]
fn only_the_owner_mints() {
    let mut cluster = Cluster::start(2);
    let mut db = cluster.connect();
    db.run("SET shardid.max_skew = '1h'");
    let early: i64 = db.value("SELECT next_id_after(id_floor(now() + '10 min'))");
    db.run("CALL shardid.create_shards(7, '{a,b,local}')");
    assert_eq!(
        db.text("SELECT string_agg(server, ' ' ORDER BY shard) FROM shardid.shard_map"),
        "a b local a b local a"
    );
    db.run(&migrate("photos", PHOTOS));
    assert_eq!(
        db.text(FINDINGS).lines().filter(|line| !line.contains("ahead of the clock")).count(),
        0
    );

    db.fails("SELECT next_id()", "55000").mentions("\"a\"");
    assert!(db.value::<i64>("SELECT next_id_for(0)") > early);
    assert_eq!(
        db.text(
            "SELECT string_agg(id_shard(next_id_for(k))::text, '') FROM generate_series(7, 13) k"
        ),
        "0123456"
    );
    assert!(db.value::<bool>("SELECT next_id_for(1) = last_id()"));
    assert_eq!(
        db.text("SELECT server, port FROM shardid.locate(next_id_for(1))"),
        format!("b|{}", cluster.data[1].port)
    );
    db.fails("BEGIN READ ONLY; SELECT next_id_for(1)", "25006");
    db.run("ROLLBACK; CREATE ROLE app LOGIN");
    let mut app = cluster.coordinator.connect_as("app", "postgres");
    assert_eq!(app.text("SELECT id_shard(next_id_for(4)), dblink_get_connections()"), "4|");
    app.fails("SELECT shardid.add_server('c')", "42501");
    app.fails(&migrate("m", "SELECT 1"), "42501");
    app.fails("SELECT shardid.node_run(2, 'm', 'SELECT 1', true)", "42501");

    let mut b = cluster.server("b").connect();
    b.run("CREATE SCHEMA shard_0003; CREATE SEQUENCE shard_0003.id_seq");
    b.fails("SELECT next_id(3)", "55000").mentions("\"a\"");
    b.fails("SELECT next_id_for(0)", "55000").mentions("\"a\"");
    b.fails("SELECT next_id(2)", "55000").mentions("coordinator");

    // Shard 0 is ahead of the clock, so only its WAL keeps it from repeating itself.
    cluster.server("a").configure("synchronous_commit = off\nwal_writer_delay = 10s");
    cluster.server_mut("a").crash_and_recover();
    let before: i64 = app.value("SELECT next_id_for(0)");
    cluster.server_mut("a").crash_and_recover();
    assert!(db.value::<i64>("SELECT next_id_for(0)") > before);

    cluster.coordinator.crash();
    assert_eq!(
        b.text("INSERT INTO shard_0004.photos (user_id) VALUES (4) RETURNING id_shard(id)"),
        "4"
    );
}

#[test]
fn creating_shards_resumes_on_the_servers_first_chosen() {
    let cluster = Cluster::start(2);
    let mut db = cluster.connect();
    db.run(&migrate("photos", "CREATE TABLE photos (id bigint); SELECT FROM public.needed"));
    cluster.server("a").connect().run("CREATE TABLE needed ()");
    db.fails("CALL shardid.create_shards(6, '{a,b}')", "42P01")
        .mentions("server \"b\"")
        .mentions("shard 1");
    db.fails("SELECT next_id_for(1)", "40001");

    cluster.server("b").connect().run("CREATE TABLE needed ()");
    db.run("CALL shardid.create_shards(6, '{b,a}')");
    assert_eq!(
        db.text("SELECT string_agg(server || version, ' ' ORDER BY shard) FROM shardid.versions"),
        "a1 b1 a1 b1 a1 b1"
    );
    assert_eq!(db.text(FINDINGS), "");
}
