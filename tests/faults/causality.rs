use std::collections::HashSet;

use shardid_harness::{Connection, Server};

use crate::{T, start};

fn reply(db: &mut Connection, cause: i64) -> i64 {
    let id = db.value(&format!("SELECT next_id_after({cause})"));
    assert!(id > cause);
    id
}

#[test]
fn replies_stay_above_their_causes_between_servers_whose_clocks_differ() {
    let servers = [start(Server::builder()), start(Server::builder())];
    servers[1].set_clock("-1.5");
    let [mut fast, mut slow] = [servers[0].connect(), servers[1].connect()];
    fast.run("SET shardid.default_shard = 5");
    let (mut from_fast, mut from_slow) = (Vec::new(), vec![0]);
    for is_cut_off in [false, true, false] {
        for _ in 0..200 {
            if is_cut_off {
                from_fast.push(fast.value("SELECT next_id()"));
                from_slow.push(slow.value("SELECT next_id()"));
            } else {
                from_fast.push(reply(&mut fast, *from_slow.last().unwrap()));
                from_slow.push(reply(&mut slow, *from_fast.last().unwrap()));
            }
        }
    }
    assert!(from_fast.is_sorted_by(|a, b| a < b) && from_slow.is_sorted_by(|a, b| a < b));
    assert_eq!(from_fast.iter().chain(&from_slow).collect::<HashSet<_>>().len(), 1201);
}

#[test]
fn an_id_beyond_max_skew_is_refused_and_moves_nothing() {
    let server = start(Server::builder());
    let mut db = server.connect();
    server.set_clock(T);
    db.fails("SELECT next_id_after(make_id(now() + '2001 ms', 1, 0), 5)", "22008")
        .mentions("2001 ms ahead");
    db.fails("SELECT next_id_after(-1, 5)", "22008");
    assert!(db.value::<bool>("SELECT id_time(next_id(5)) = now()"));
    assert!(db.value::<bool>(
        "SELECT next_id_after(make_id(now() + '2 s', 1, 7), 5) = make_id(now() + '2 s', 5, 0)"
    ));
}

#[test]
fn repeated_calls_cannot_push_a_shard_past_max_skew() {
    let server = Server::builder().set("shardid.max_skew = 20ms").start();
    // Each answer to a higher shard takes the next millisecond, far faster than the clock.
    server.connect().run(
        "DO $$ DECLARE id bigint := next_id(); BEGIN
             FOR n IN 1..500 LOOP
                 id := next_id_after(id | (8191 << 10));
                 ASSERT id_time(id) <= clock_timestamp() + '20 ms';
             END LOOP;
         END $$",
    );
}
