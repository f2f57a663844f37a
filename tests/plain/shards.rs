//! Shards in one database and in several.

use shardid_harness::{Edition, TestDatabase};

use crate::with_shard_5;

#[test]
fn two_servers_each_mint_for_their_own_shards_alone() {
    let databases = [(); 2].map(|()| TestDatabase::with(Edition::Plain));
    for (here, database) in databases.iter().enumerate() {
        let mut db = database.connect();
        db.run(&format!(
            "INSERT INTO shardid.addresses VALUES ('other', 'db.internal', 6432, 'app');
             INSERT INTO shardid.shard_map SELECT n, 'other' FROM generate_series(0, 7) AS n WHERE n % 2 <> {here}"
        ));
        db.fails("SELECT shardid.set_epoch('2020-01-01')", "55000").mentions("\"other\"");
        db.fails("CALL shardid.create_shards(8, '{other}')", "0A000");
        db.run("CALL shardid.create_shards(8)");
        db.run("CALL shardid.migrate('t', 'CREATE TABLE t ()')");
        assert_eq!(db.text("SELECT count(*) FROM pg_class WHERE relname = 't'"), "4");

        let own = format!("{here}\n{}\n{}\n{}", here + 2, here + 4, here + 6);
        assert_eq!(db.text("SELECT shard FROM shardid.status"), own);
        let chosen = "SELECT id_shard(next_id_anywhere()) FROM generate_series(1, 2000) GROUP BY 1
                      HAVING count(*) BETWEEN 350 AND 650 ORDER BY 1";
        assert_eq!(db.text(chosen), own);
        assert_eq!(
            db.text(&format!("SELECT id_shard(next_id_beside(next_id({here} + 4)))")),
            (here + 4).to_string()
        );

        let away = 1 - here;
        let id = away << 10;
        for sql in [
            format!("SELECT next_id({away})"),
            format!("SELECT next_id_for(8 + {away})"),
            format!("SELECT next_id_beside({id})"),
            format!("SELECT shardid.create_shard({away})"),
        ] {
            db.fails(&sql, "55000").mentions("lives on server \"other\"");
        }
        let located = db.text(&format!("SELECT * FROM shardid.locate({id})"));
        assert_eq!(located, format!("{away}|shard_000{away}|other|db.internal|6432|app"));
    }
}

#[test]
fn a_shard_that_leaves_the_map_stops_minting_and_returns_above_its_last_id() {
    let database = with_shard_5();
    let (mut minter, mut owner) = (database.connect(), database.connect());
    owner.run(&Edition::Plain.push_ahead(5));
    let recreate = "SELECT shardid.create_shard(5)";
    let mut last: i64 = minter.value("SELECT next_id(5)");
    for (change, sqlstate, repair) in [
        (
            "UPDATE shardid.shard_map SET server = 'east'",
            "55000",
            "UPDATE shardid.shard_map SET server = 'local'",
        ),
        (
            "UPDATE shardid.shard_map SET state = 'fenced'",
            "40001",
            "UPDATE shardid.shard_map SET state = 'active'",
        ),
        ("DELETE FROM shardid.shard_map", "42704", recreate),
    ] {
        // An open transaction remembers the generator's old name.
        minter.run("BEGIN; SELECT shardid_plain.generator(5)");
        owner.run(change);
        owner.run(&format!("BEGIN; {repair}; ROLLBACK"));
        minter.fails("SELECT next_id(5)", sqlstate).mentions("shard 5");
        minter.run("ROLLBACK");
        owner.run(repair);
        let id = minter.value("SELECT shard_0005.next_id()");
        assert!(id > last, "{change}");
        last = id;
    }
    owner.run("DROP SCHEMA shard_0005 CASCADE");
    owner.run(recreate);
    assert!(minter.value::<i64>("SELECT shard_0005.next_id()") > last);
    owner.fails("UPDATE shardid.shard_map SET shard = 6", "55000");
}

#[test]
fn a_dropped_generator_is_made_anew_above_any_sound_lead() {
    let database = with_shard_5();
    let mut db = database.connect();
    let last: i64 = db.value("SELECT next_id_after(id_floor(now() + '1.9 s'), 5)");
    db.run("DROP SEQUENCE shardid_plain.generator_5");
    let refusal = db.fails("SELECT next_id(5)", "55000");
    // Whoever makes it, it is the owner's.
    database.superuser().run(refusal.text.split_once("run: ").unwrap().1);
    assert!(db.value::<i64>("SELECT next_id(5)") > last);
}

#[test]
fn placing_works_before_the_shard_count_is_fixed() {
    let database = with_shard_5();
    let mut db = database.connect();
    assert_eq!(db.text("SELECT id_shard(next_id_anywhere())"), "5");
    db.fails("SELECT next_id_beside(NULL)", "22004");
    assert_eq!(db.text("SELECT shardid.shard_for(NULL) IS NULL"), "t");
    // The first 8 bytes of the published SHA-256 of "abc".
    assert_eq!(db.text("SELECT to_hex(shardid.key_of('abc'))"), "ba7816bf8f01cfea");
}

#[test]
fn a_dump_of_the_schema_alone_keeps_the_epoch_and_the_shards() {
    let database = TestDatabase::with(Edition::Plain);
    database.connect().run("SELECT shardid.set_epoch('2020-01-01'); CALL shardid.create_shards(4)");
    let mut copy = database.restored_part(&["--schema-only"]);
    let minted = "SELECT id_shard(id), id_time(id, '2020-01-01') > now() - interval '1 min' FROM next_id_for(7) AS id";
    assert_eq!(copy.text(minted), "3|t");
    copy.run("CALL shardid.create_shards(4)");
    assert_eq!(copy.text("SELECT count(*) FROM shardid.shard_map"), "4");
}

#[test]
fn a_shard_that_returns_from_another_server_starts_above_a_sound_lead() {
    let database = with_shard_5();
    let mut db = database.connect();
    db.run("SELECT next_id(5); UPDATE shardid.shard_map SET server = 'east'");
    let elsewhere: i64 = db.value("SELECT id_ceil(clock_timestamp() + '3 s')");
    db.run("UPDATE shardid.shard_map SET server = 'local'");
    assert!(db.value::<i64>("SELECT next_id(5)") > elsewhere);
}
