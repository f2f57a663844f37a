//! Inserting into a table with a primary key, beside `bigserial`.

use shardid_benches::inserts::{KEYS, one_row_rate};
use shardid_benches::{Target, interleaved, judge, seconds};
use shardid_harness::Server;

use crate::ROWS;

fn fresh_table(server: &Server, key: &str) {
    server.connect().run(&format!(
        "DROP TABLE IF EXISTS photos; CREATE TABLE photos (id {key} PRIMARY KEY, owner integer)"
    ));
}

fn report(what: &str, rates: &[f64], target: f64) {
    println!("{what}: bigserial {:.0} rows a second, next_id() {:.0}", rates[0], rates[1]);
    judge("next_id's rate over bigserial's", rates[1] / rates[0], Target::AtLeast(target));
}

pub fn bulk(server: &Server) {
    let mut db = server.connect();
    let rates = interleaved(11, &KEYS, |key| {
        fresh_table(server, key);
        f64::from(ROWS)
            / seconds(|| {
                db.run(&format!("INSERT INTO photos (owner) SELECT generate_series(1, {ROWS})"))
            })
    });
    report("Bulk insert", &rates, 1.0);
}

pub fn one_row(server: &Server) {
    let rates = interleaved(41, &KEYS, |key| {
        fresh_table(server, key);
        one_row_rate(server, "INSERT INTO photos (owner) VALUES (1)", 4000)
    });
    report("One-row inserts", &rates, 0.95);
}
