use shardid_harness::{Builder, Edition, Server, in_both_editions, output_of};

use crate::{assert_mints_above_the_table, insert};

const CONTENTS: &str = "SELECT shardid.epoch(), shardid.shard_for(1001);
                        TABLE shardid.shard_map ORDER BY shard;
                        SELECT id, d.* FROM shard_0005.t, decode_id(id) AS d ORDER BY id";

/// A custom epoch, shards and rows, minted an hour ahead of the true time.
fn populated(builder: Builder, shards: &str) -> Server {
    let server = builder.fake_clock().start();
    let mut db = server.connect();
    server.set_clock("+3600");
    db.run("SELECT shardid.set_epoch('2019-05-06 07:08:09.123Z')");
    db.run(shards);
    db.run(
        "CREATE TABLE shard_0005.t (id bigint PRIMARY KEY DEFAULT shard_0005.next_id(), n integer)",
    );
    db.run(&insert(1000));
    db.run("CREATE TABLE on_shard_0 AS SELECT next_id() AS id");
    server
}

#[track_caller]
fn assert_carried_over(server: &Server, database: &str, contents: &str, expected: &str) {
    let mut db = server.connect_as(&server.connect().text("SELECT current_user"), database);
    assert_eq!(db.text(contents), expected);
    assert_mints_above_the_table(&mut db);
    db.run(&insert(1));
    assert!(db.value::<bool>("SELECT next_id() > id FROM on_shard_0"));
    db.fails("SELECT shardid.set_epoch('2020-01-01')", "55000");
}

in_both_editions!(a_dump_restores_whole_on_a_server_whose_clock_is_behind);
fn a_dump_restores_whole_on_a_server_whose_clock_is_behind(edition: Edition) {
    // Without create_shards, shard 0 stays on its built-in generator.
    let few_shards =
        ("SELECT shardid.create_shard(5)", CONTENTS.replace(", shardid.shard_for(1001)", ""));
    for (shards, contents) in [("CALL shardid.create_shards(20)", CONTENTS.to_owned()), few_shards]
    {
        let source = populated(Server::builder().edition(edition), shards);
        let expected = source.connect().text(&contents);
        let (archive, script) = (source.home().join("archive"), source.home().join("script"));
        output_of(source.client("pg_dump").args(["-Fc", "-f"]).arg(&archive));
        output_of(source.client("pg_dump").arg("-f").arg(&script));

        let target = Server::builder().edition(edition).start_bare();
        for (database, program, options, file) in [
            ("plain", "psql", &["-X", "-v", "ON_ERROR_STOP=1", "-f"][..], &script),
            ("serial", "pg_restore", &["--exit-on-error", "--single-transaction"], &archive),
            ("parallel", "pg_restore", &["--exit-on-error", "-j", "4"], &archive),
        ] {
            target.superuser().run(&format!("CREATE DATABASE {database} OWNER {}", edition.role()));
            output_of(target.client(program).args(["-d", database]).args(options).arg(file));
            assert_carried_over(&target, database, &contents, &expected);
        }
    }
}

/// Servers of two major versions, for `pg_upgrade`.
pub fn older_and_newer(edition: Edition) -> [Builder; 2] {
    let other = Server::builder()
        .edition(edition)
        .bindir(std::env::var_os("SHARDID_OTHER_BINDIR").expect("setup.sh sets it"));
    // The two must agree on checksums, whose default differs.
    let mut builders = [Server::builder().edition(edition), other]
        .map(|builder| builder.initdb_option("--data-checksums"));
    builders.sort_by_cached_key(|builder| {
        std::fs::read_to_string(builder.clone().initialise().data_directory().join("PG_VERSION"))
            .unwrap()
    });
    builders
}

in_both_editions!(pg_upgrade_carries_the_generator_to_a_later_major_version);
fn pg_upgrade_carries_the_generator_to_a_later_major_version(edition: Edition) {
    let [older, newer] = older_and_newer(edition);
    let mut old = populated(older, "CALL shardid.create_shards(20)");
    let expected = old.connect().text(CONTENTS);
    let mut new = newer.initialise();
    new.upgrade_from(&mut old);
    assert_carried_over(&new, "postgres", CONTENTS, &expected);
}
