//! The cost of the calls themselves.

use shardid_benches::{Target, interleaved, judge, seconds};
use shardid_harness::Server;

use crate::peers::Peer;
use crate::{ROUNDS, ROWS, count_over_series, nanoseconds_per_row, unpaced};

const NEXTVAL: &str = "nextval('plain')";
const NEXT_ID: &str = "next_id(5)";

pub fn one_connection(server: &Server, peers: &[Peer]) {
    println!("One connection: ns a row, and the ratio to nextval");
    let ours = [
        ("nextval", NEXTVAL),
        ("next_id(5)", NEXT_ID),
        ("nothing (the loop)", "n"),
        ("clock_timestamp", "clock_timestamp()"),
    ];
    let (names, statements): (Vec<&str>, Vec<String>) = ours
        .iter()
        .chain(peers)
        .map(|(name, expression)| (*name, count_over_series(expression)))
        .unzip();
    let times = nanoseconds_per_row(&mut unpaced(server), ROWS, &statements);
    for (name, time) in names.iter().zip(&times) {
        println!("  {name:<32} {time:>6.0} {:>6.2}", time / times[0]);
    }
    judge("next_id's time over nextval's", times[1] / times[0], Target::AtMost(0.5));
}

pub fn two_connections(server: &Server) {
    let mut connections = [unpaced(server), unpaced(server)];
    let rates = interleaved(ROUNDS, &[NEXTVAL, NEXT_ID].map(count_over_series), |sql| {
        let elapsed = seconds(|| {
            std::thread::scope(|scope| {
                for db in &mut connections {
                    scope.spawn(|| db.run(sql));
                }
            });
        });
        f64::from(2 * ROWS) / elapsed
    });
    println!("Two connections: nextval {:.0} a second, next_id(5) {:.0}", rates[0], rates[1]);
    judge("next_id's rate over nextval's", rates[1] / rates[0], Target::AtLeast(1.2));
}

pub fn rotating(server: &Server) {
    let statements = ["next_id(2000 + n % 1)", "next_id(2000 + n % 2000)"].map(count_over_series);
    let times = nanoseconds_per_row(&mut unpaced(server), ROWS, &statements);
    println!("Rotating: one shard {:.0} ns a row, 2,000 shards {:.0}", times[0], times[1]);
    judge("the rate over one shard's", times[0] / times[1], Target::AtLeast(0.5));
}

pub fn decoding(server: &Server) {
    const TIME: &str = "timestamptz '2024-01-01 00:00Z' + (id >> 23) * interval '1 ms'";
    let mut db = unpaced(server);
    db.run(&format!("CREATE TABLE minted AS SELECT next_ids({ROWS}, 6) AS id; SET max_parallel_workers_per_gather = 0"));
    db.run("VACUUM ANALYZE minted");
    for (function, shifts) in [
        ("id_shard(id)", "(id >> 10) & 8191"),
        ("id_sequence(id)", "id & 1023"),
        ("id_time(id)", TIME),
        ("decode_id(id)", &format!("ROW({TIME}, (id >> 10) & 8191, id & 1023)")),
    ] {
        let statements =
            [function, shifts].map(|expression| format!("SELECT count({expression}) FROM minted"));
        let times = nanoseconds_per_row(&mut db, ROWS, &statements);
        println!("Decoding: {function} {:.0} ns a row, the same in SQL {:.0}", times[0], times[1]);
        judge("its time over SQL's", times[0] / times[1], Target::AtMost(1.2));
    }
}
