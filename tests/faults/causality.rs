use std::collections::HashSet;

use shardid_harness::{Connection, Edition, Server, in_both_editions};

use crate::{T, start};

fn reply(db: &mut Connection, cause: i64) -> i64 {
    let id = db.value(&format!("SELECT next_id_after({cause})"));
    assert!(id > cause);
    id
}

in_both_editions!(replies_stay_above_their_causes_between_servers_whose_clocks_differ);
fn replies_stay_above_their_causes_between_servers_whose_clocks_differ(edition: Edition) {
    let servers =
        [start(Server::builder().edition(edition)), start(Server::builder().edition(edition))];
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

in_both_editions!(an_id_beyond_max_skew_is_refused_and_moves_nothing);
fn an_id_beyond_max_skew_is_refused_and_moves_nothing(edition: Edition) {
    let server = start(Server::builder().edition(edition));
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

in_both_editions!(repeated_calls_cannot_push_a_shard_past_max_skew);
fn repeated_calls_cannot_push_a_shard_past_max_skew(edition: Edition) {
    // The plain edition has no such setting, so its chain starts near the limit.
    let (skew, start) = match edition {
        Edition::Extension => (20, 0),
        Edition::Plain => (2000, 1980),
    };
    let server = Server::builder().edition(edition).set("shardid.max_skew = 20ms").start();
    // Each answer to a higher shard takes the next millisecond, far faster than the clock.
    server.connect().run(&format!(
        "DO $$ DECLARE id bigint := id_floor(clock_timestamp() + '{start} ms'); BEGIN
             FOR n IN 1..500 LOOP
                 id := next_id_after(id | (8191 << 10));
                 ASSERT id_time(id) <= clock_timestamp() + '{skew} ms';
             END LOOP;
         END $$"
    ));
}
