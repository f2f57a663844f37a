//! The cost of codes and scattered keys, a call at a time in one backend.

use shardid_benches::{Target, calls_over_table, judge, server};

const LEAST_CODES_A_SECOND: f64 = 200_000.0;
const CODES: [&str; 4] = [
    "shardid.public_id(id)",
    "shardid.from_public_id(code)",
    "shardid.to_shortcode(id)",
    "shardid.from_shortcode(shortcode)",
];
const KEYS: [&str; 2] = ["shardid.scatter(id)", "shardid.gather(id)"];

fn main() {
    let server = server().start();
    let mut db = server.connect();
    db.run(
        "SELECT shardid.create_public_id_key();
         CREATE TABLE ids AS
             SELECT id, shardid.public_id(id) AS code, shardid.to_shortcode(id) AS shortcode FROM next_ids(500000) AS id",
    );
    let rates = calls_over_table(&mut db, "ids", &[&CODES[..], &KEYS].concat());
    for (call, rate) in CODES.iter().zip(rates) {
        judge(&format!("{call}, calls a second"), rate, Target::AtLeast(LEAST_CODES_A_SECOND));
    }
}
