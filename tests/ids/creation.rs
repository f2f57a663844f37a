use std::sync::{Arc, Mutex};
use std::thread;

use shardid_harness::{Connection, Edition, Server, TestDatabase, in_both_editions};

use crate::push_ahead;

in_both_editions!(all_8192_shards_are_created_with_progress_across_an_interruption);
/// On a server of its own, whose default lock table must be enough.
fn all_8192_shards_are_created_with_progress_across_an_interruption(edition: Edition) {
    let server = Server::builder().edition(edition).start();
    let notices = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&notices);
    let mut config = server.client_config();
    config.notice_callback(move |notice| heard.lock().unwrap().push(notice.message().to_owned()));
    let mut creator = Connection { client: config.connect(postgres::NoTls).unwrap() };
    let pid = creator.pid();

    let mut db = server.connect();
    db.run("BEGIN; CREATE SCHEMA shard_3000");
    thread::scope(|scope| {
        scope.spawn(|| creator.fails("CALL shardid.create_shards(8192)", "57014"));
        server.wait_until_blocked(1);
        db.run(&format!("SELECT pg_cancel_backend({pid})"));
    });
    db.run("ROLLBACK");
    assert!((1..=3000).contains(&db.value::<i64>("SELECT count(*) FROM shardid.shard_map")));
    db.fails("SELECT next_id(8191)", "42704").mentions("CALL shardid.create_shards(8192);");
    if edition == Edition::Extension {
        let remedy = db.text("SELECT remedy FROM shardid.doctor()");
        assert_eq!(remedy, "CALL shardid.create_shards(8192);");
    }

    creator.run("CALL shardid.create_shards(8192)");
    let notices = notices.lock().unwrap();
    assert!(notices.len() > 10 && notices.last().unwrap().contains("8192 of 8192"), "{notices:?}");
    assert_eq!(
        db.text(
            "SELECT count(*) FROM generate_series(0, 8191) AS n WHERE id_shard(next_id(n)) = n"
        ),
        "8192"
    );
    assert_eq!(db.text("SELECT count(last_id) FROM shardid.status"), "8192");
}

in_both_editions!(shards_can_be_created_inside_a_transaction);
fn shards_can_be_created_inside_a_transaction(edition: Edition) {
    let database = TestDatabase::with(edition);
    let mut db = database.connect();
    db.run("BEGIN; CALL shardid.create_shards(600); SELECT next_id(599); ROLLBACK");
    assert_eq!(db.text("SELECT count(*) FROM shardid.shard_map"), "0");
}

#[test]
fn shard_0_continues_above_its_built_in_generator() {
    let database = TestDatabase::create();
    let (mut minter, mut owner) = (database.connect(), database.connect());
    owner.run(&push_ahead("shardid.id_seq"));
    minter.run("BEGIN; SELECT next_id()");
    let last: i64 = thread::scope(|scope| {
        scope.spawn(|| owner.run("SELECT shardid.create_shard(0)"));
        database.wait_until_blocked(1);
        let last = minter.value("SELECT max(id) FROM next_ids(100) AS id");
        minter.run("COMMIT");
        last
    });
    let taken_over: i64 = owner.value("SELECT shard_0000.next_id()");
    assert!(last < taken_over && taken_over < minter.value("SELECT next_id()"));

    owner.run("DELETE FROM shardid.shard_map");
    minter.fails("SELECT next_id()", "42704");
}
