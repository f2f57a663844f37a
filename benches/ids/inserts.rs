//! Inserting into a table with a primary key, beside `bigserial`.

use shardid_benches::{Target, interleaved, judge, seconds};
use shardid_harness::{Server, output_of};

use crate::ROWS;

const KEYS: [&str; 2] = ["bigserial", "bigint DEFAULT next_id()"];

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
    let script = server.home().join("insert.sql");
    std::fs::write(&script, "INSERT INTO photos (owner) VALUES (1)")
        .expect("the script is written");
    let rates = interleaved(41, &KEYS, |key| {
        fresh_table(server, key);
        let mut pgbench = server.client("pgbench");
        // Waiting for the disk would hide any difference between the two.
        pgbench.env("PGOPTIONS", "-c synchronous_commit=off");
        let printed = output_of(
            pgbench.args(["-n", "-M", "prepared", "-c", "2", "-t", "4000", "-f"]).arg(&script),
        );
        let rate = printed
            .lines()
            .find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
        rate.expect("pgbench reports its rate")
    });
    report("One-row inserts", &rates, 0.95);
}
