//! The cost of decoding and minting in other layouts, a call at a time in one backend.

use shardid_benches::{calls_over_table, server};

const CALLS: [&str; 4] = [
    "decode_id(id, 'twitter')",
    "decode_id(id, 'defined')",
    "shardid.next_id_in('ticks', 'twitter', 1)",
    "next_id()",
];

fn main() {
    // With a long lead allowed, the code sets the pace and not the width of a counter.
    let server = server().set("shardid.max_lead = 1h").start();
    let mut db = server.connect();
    db.run(
        "SELECT shardid.define_layout('defined', 41, 10, 12, '2020-01-01');
         CREATE SEQUENCE ticks; CREATE TABLE ids AS SELECT next_ids(500000) AS id",
    );
    calls_over_table(&mut db, "ids", &CALLS);
}
