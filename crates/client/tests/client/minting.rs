//! A `Minter` in this process.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use shardid_client::{Error, Id, Minter, MinterOptions, Parts};
use shardid_harness::{Edition, Server, TestDatabase, wait_until};

use crate::{refusal, settings};

fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

#[test]
fn threads_mint_rising_ids_in_the_pools_layout() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run(
        "SELECT shardid.set_epoch('2020-02-02 00:00+00');
         SELECT shardid.define_layout('mine', 40, 4, 8, '2021-01-01+00', '5 ms', 'node, time, sequence')",
    );
    for layout in ["default", "hlc", "sonyflake", "js53", "mine"] {
        db.run(&format!(
            "SELECT shardid.create_node_pool('{layout}', 2, layout => '{layout}', first_node => 7)"
        ));
        let options = MinterOptions { max_lead: Duration::from_millis(20), ..Default::default() };
        let minter =
            Minter::lease_with(&settings(&database), &layout.to_uppercase(), options).unwrap();
        let mint = || (0..2000).map(|_| minter.next_id().unwrap()).collect::<Vec<Id>>();
        let lists =
            thread::scope(|scope| [(); 4].map(|()| scope.spawn(mint)).map(|it| it.join().unwrap()));
        assert!(lists.iter().all(|ids| ids.is_sorted()));
        assert_eq!(lists.iter().flatten().collect::<HashSet<_>>().len(), 8000, "{layout}");

        let last = minter.next_id().unwrap();
        assert!(last.decode(minter.layout()).unix_ms <= now_ms() + 100, "{layout} outran its lead");
        let decoded = format!(
            "SELECT shard, now() - created_at BETWEEN '-1 s' AND '2 min' FROM decode_id({last}, '{layout}')"
        );
        assert_eq!(db.text(&decoded), "7|t", "{layout}");
    }
    assert_eq!(db.text("SELECT DISTINCT state FROM shardid.node_leases"), "resting");

    db.run("SELECT shardid.create_node_pool('loose', 4)");
    refusal(Minter::lease(&settings(&database), "loose"), "has no layout");
    assert_eq!(db.text("SELECT count(*) FROM shardid.node_leases WHERE pool = 'loose'"), "0");
    refusal(Minter::lease(&settings(&database), "none"), "HINT: Create it");
    refusal(Minter::lease(&settings(&TestDatabase::with(Edition::Plain)), "web"), "plain edition");
}

#[test]
fn an_observed_id_is_passed_and_a_release_reports_it() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("SELECT shardid.create_node_pool('web', 1, '0', 'twitter', 5)");
    let options = MinterOptions { max_skew: Duration::from_secs(100), ..Default::default() };
    let minter = Minter::lease_with(&settings(&database), "web", options).unwrap();
    let ahead = |seconds: i64| {
        let parts = Parts { unix_ms: now_ms() + seconds * 1000, node: 1023, sequence: 9 };
        Id::compose(minter.layout(), parts).unwrap()
    };

    for far in [ahead(1000), Id(-1)] {
        assert!(matches!(minter.observe(far), Err(Error::Skew { .. })));
    }
    assert!(minter.next_id().unwrap() < ahead(1));
    let seen = ahead(90);
    minter.observe(seen).unwrap();
    minter.observe(Id(0)).unwrap();
    let last = minter.next_id().unwrap();
    assert!(last > seen);

    minter.release().unwrap();
    assert!(matches!(minter.next_id(), Err(Error::LeaseEnded { node: 5 })));
    assert!(minter.observe(ahead(95)).is_err() && minter.next_id().is_err());
    let rests = format!(
        "SELECT rests_until = (decode_id({last}, 'twitter')).created_at FROM shardid.node_leases"
    );
    assert_eq!(db.text(&rests), "t");
    refusal(Minter::lease(&settings(&database), "web"), "is used up");
}

#[test]
fn minting_outlives_the_database_but_not_the_lease() {
    let mut server = Server::start();
    let mut db = server.connect();
    db.run("SELECT shardid.create_node_pool('web', 4, layout => 'hlc')");
    let lease = |holder: &str, seconds| {
        let options = MinterOptions {
            holder: holder.into(),
            ttl: Duration::from_secs(seconds),
            ..Default::default()
        };
        Minter::lease_with(&settings(&server), "web", options).unwrap()
    };
    let (short, long, revoked) = (lease("short", 3), lease("long", 600), lease("revoked", 3));
    let expiry = "SELECT (extract(epoch FROM expires_at) * 1000)::bigint FROM shardid.node_leases WHERE holder = 'short'";
    let first_expiry_ms: i64 = db.value(expiry);
    db.run("UPDATE shardid.pool_nodes SET token_hash = NULL WHERE holder = 'revoked'");
    wait_until("the first expiry has passed", || now_ms() > first_expiry_ms);
    short.next_id().unwrap();
    assert!(matches!(revoked.next_id(), Err(Error::LeaseEnded { .. })));

    server.stop();
    let mut last = long.next_id().unwrap();
    wait_until("the short lease has ended", || {
        let next = long.next_id().unwrap();
        assert!(std::mem::replace(&mut last, next) < next);
        matches!(short.next_id(), Err(Error::LeaseEnded { .. }))
    });
    refusal(short.release(), "cannot connect");

    server.resume();
    long.release().unwrap();
    assert_eq!(server.connect().text("SELECT DISTINCT state FROM shardid.node_leases"), "resting");
}
