//! `migrate_servers`, and what else servers must have in common.

use shardid_harness::{Cluster, Database, Server};

use crate::{FINDINGS, has_icu, migrate};

fn migrate_servers(name: &str, script: &str) -> String {
    migrate(name, script).replacen("migrate", "migrate_servers", 1)
}

fn add(name: &str, database: &Database) -> String {
    format!(
        "SELECT shardid.add_server('{name}', '127.0.0.1', {}, '{}')",
        database.port, database.name
    )
}

fn sibling(server: &Server, name: &str, options: &str, version: &str) -> Database {
    let database = server.sibling(name, options);
    database.connect().run(&format!("CREATE EXTENSION shardid {version}"));
    database
}

#[test]
fn a_script_runs_once_on_every_server_and_on_later_ones() {
    let cluster = Cluster::unjoined(&Cluster::builder(Server::builder()), 2);
    let mut db = cluster.connect();
    cluster.add(0);
    let countries = migrate_servers(
        "countries",
        "\u{feff}CREATE EXTENSION citext; CREATE TABLE countries (code citext PRIMARY KEY, since timestamptz);
         INSERT INTO countries VALUES ('fr', '2030-01-01')",
    );
    db.fails(&migrate_servers("countries", "CREATE TABLE t (n bigit)"), "42704")
        .mentions("\"local\"");
    db.fails(&migrate_servers("countries", "VACUUM"), "22023").mentions("one transaction");
    db.fails("CALL shardid.migrate_servers('countries')", "42704");
    db.fails(&format!("SELECT; {countries}"), "25001");
    db.run("SET timezone = 'America/Denver'");
    db.run(&countries);
    db.run("RESET timezone");
    db.run(&countries);
    db.fails(&migrate_servers("countries", "SELECT"), "55000").mentions("another script");

    let mut a = cluster.server("a").connect();
    a.fails(&countries, "55000").mentions("coordinator");
    a.run("INSERT INTO countries VALUES ('de', '2030-01-01 07:00')");
    let germany = "INSERT INTO countries VALUES ('DE', '2030-01-01 07:00')";
    db.fails(&migrate_servers("germany", germany), "23505").mentions("server \"a\"");
    db.fails(&migrate_servers("next", "SELECT"), "55000").mentions("\"germany\" is unfinished");
    let resume = db.text("SELECT remedy FROM shardid.doctor()");
    db.run(&format!(
        "SELECT shardid.amend_server_migration('germany', $${germany} ON CONFLICT DO NOTHING$$)"
    ));
    db.run(&resume);

    let mut b = cluster.server("b").connect();
    b.run("CREATE TABLE countries ()");
    db.fails(&add("b", cluster.server("b")), "42P07").mentions("\"countries\" failed");
    b.run("DROP TABLE countries");
    cluster.add(1);
    cluster.add(1);
    db.run("CALL shardid.create_shards(3, '{local,a,b}')");
    db.run(&migrate(
        "users",
        "CREATE TABLE users (country citext REFERENCES countries); INSERT INTO users VALUES ('De')",
    ));
    for server in cluster.servers() {
        let rows = "SELECT since, count(*) FROM public.countries GROUP BY 1";
        assert_eq!(server.connect().text(rows), "2030-01-01 07:00:00+00|2");
    }
    assert_eq!(db.text(FINDINGS), "");

    // As after a restore from an older backup.
    b.run("DELETE FROM shardid.applied_server_migrations WHERE name = 'germany'");
    let remedy = db.text("SELECT remedy FROM shardid.doctor() WHERE subject = 'server b'");
    assert_eq!(remedy, resume);
    db.run(&remedy);
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn a_server_that_compares_text_in_another_way_is_refused_or_reported() {
    let server = Server::start();
    let mut db = server.connect();
    db.fails(&add("x", &sibling(&server, "latin", "ENCODING LATIN1", "")), "55000")
        .mentions("encoding is LATIN1")
        .mentions("CREATE DATABASE");
    let unicode = sibling(&server, "unicode", "LOCALE 'C.UTF-8'", "");
    db.fails(&add("x", &unicode), "55000").mentions("C.UTF-8");
    if has_icu(&mut db) && db.value("SELECT current_setting('server_version_num')::int >= 150000") {
        let icu = sibling(&server, "icu", "LOCALE_PROVIDER icu ICU_LOCALE 'sv'", "");
        db.fails(&add("x", &icu), "55000").mentions("icu");
    }
    let posix = sibling(&server, "posix", "LOCALE 'POSIX'", "");
    db.run(&add("x", &posix));
    assert_eq!(db.text(FINDINGS), "");

    // Release 0.1.0 let such a server in. Its address can still be corrected.
    db.run("UPDATE pg_database SET datctype = 'C.UTF-8' WHERE datname ~ 'posix'");
    db.run(&add("x", &posix));
    assert!(
        db.text(FINDINGS).starts_with("server x|its LC_CTYPE is C.UTF-8"),
        "{}",
        db.text(FINDINGS)
    );
}

#[test]
fn releases_work_together_or_say_which_to_update() {
    const OLD: &str = "VERSION '0.1.0-frozen'";
    const UPDATE: &str = "ALTER EXTENSION shardid UPDATE";
    let server = Server::start();
    for coordinator_first in [true, false] {
        let [hub, spoke, spare] = ["hub", "spoke", "spare"]
            .map(|it| sibling(&server, &format!("{it}_{coordinator_first}"), "", OLD));
        let (mut db, mut data) = (hub.connect(), spoke.connect());
        db.run(&add("x", &spoke));
        db.run("SELECT shardid.create_shard(0)");
        db.run(&migrate("t", "CREATE TABLE t (n int)"));
        db.run(&migrate("index", "CREATE INDEX CONCURRENTLY i ON t (n)"));
        assert_eq!(db.text(FINDINGS), "");

        if coordinator_first { &mut db } else { &mut data }.run(UPDATE);
        let older = if coordinator_first { "on server \"x\"" } else { "on the coordinator" };
        let findings = db.text(FINDINGS);
        assert!(findings.lines().count() == 1 && findings.contains(older), "{findings}");
        db.run(&add("x", &spoke));
        db.run("CALL shardid.create_shards(2, '{x}')");
        data.run("INSERT INTO shard_0001.t VALUES (0)");
        db.fails(
            &migrate(
                "check",
                "ALTER TABLE t ADD CHECK (n > 0); CREATE INDEX CONCURRENTLY j ON t (n)",
            ),
            "23514",
        );
        assert_eq!(db.text("SELECT version FROM shardid.versions ORDER BY shard"), "3\n2");
        if coordinator_first {
            assert_eq!(
                db.text("SELECT server FROM shardid.shard_stats WHERE bytes > 0"),
                "local\nx"
            );
            db.fails("CALL shardid.migrate_servers('s', 'SELECT')", "55000").mentions(older);
            db.fails(&add("y", &spare), "55000").mentions("on server \"y\"");
            data.run(UPDATE);
        } else {
            spare.connect().run(UPDATE);
            db.fails(&add("y", &spare), "55000").mentions(older);
            db.run(UPDATE);
        }

        data.run("DELETE FROM shard_0001.t");
        db.run("CALL shardid.migrate('check')");
        db.run("CALL shardid.migrate_servers('s', 'SELECT')");
        assert_eq!(db.text(FINDINGS), "");
    }
}
