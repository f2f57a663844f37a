//! The cost of codes, scattered keys and other layouts, a call at a time in one backend.

use shardid_benches::{Target, interleaved, judge, seconds, server};

const ROWS: f64 = 500_000.0;
const ROUNDS: usize = 9;
const LEAST_CODES_A_SECOND: f64 = 200_000.0;

/// Each call, and whether it has the target for codes. The first is the baseline.
const CALLS: [(&str, bool); 12] = [
    ("nextval('plain')", false),
    ("id", false),
    ("shardid.public_id(id)", true),
    ("shardid.from_public_id(code)", true),
    ("shardid.to_shortcode(id)", true),
    ("shardid.from_shortcode(shortcode)", true),
    ("shardid.scatter(id)", false),
    ("shardid.gather(id)", false),
    ("decode_id(id, 'twitter')", false),
    ("decode_id(id, 'defined')", false),
    ("shardid.next_id_in('ticks', 'twitter', 1)", false),
    ("next_id()", false),
];

fn main() {
    // With a long lead allowed, the code sets the pace and not the width of a counter.
    let server =
        server().set("max_parallel_workers_per_gather = 0").set("shardid.max_lead = 1h").start();
    let mut db = server.connect();
    db.run(&format!(
        "SELECT shardid.create_public_id_key(), shardid.define_layout('defined', 41, 10, 12, '2020-01-01');
         CREATE SEQUENCE plain; CREATE SEQUENCE ticks;
         CREATE TABLE ids AS
             SELECT id, shardid.public_id(id) AS code, shardid.to_shortcode(id) AS shortcode FROM next_ids({ROWS}) AS id"
    ));
    db.run("VACUUM FREEZE ids");

    let times = interleaved(ROUNDS, &CALLS, |(call, _)| {
        seconds(|| db.run(&format!("SELECT count({call}) FROM ids")))
    });
    println!("SELECT count(f) over {ROWS} rows, the scan included; median of {ROUNDS} rounds");
    for ((call, has_target), time) in CALLS.iter().zip(&times) {
        println!("{call:45} {:6.0} ns a row, {:.2} of nextval", time / ROWS * 1e9, time / times[0]);
        if *has_target {
            judge("calls a second", ROWS / time, Target::AtLeast(LEAST_CODES_A_SECOND));
        }
    }
}
