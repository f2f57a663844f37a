//! The rate that a shard sustains, and what minting takes in WAL and memory.

use shardid_benches::seconds;
use shardid_harness::{Connection, Server};

pub fn sustained_rate(server: &Server) {
    let mut db = server.connect();
    let mut mint = |count: u32| {
        seconds(|| db.run(&format!("SELECT count(*) FROM (SELECT next_ids({count}, 1)) AS ids")))
    };
    // The first burst uses up the lead.
    mint(2_000_000);
    println!("Sustained at the default max_lead: {:.0} IDs a second", 5e6 / mint(5_000_000));
}

pub fn wal(server: &Server) {
    println!("WAL bytes for each value, in one transaction");
    let mut db = server.connect();
    for (pace, count, pause) in [
        ("flat out", 1_000_000, ""),
        ("about 500 a second", 500, "0.001"),
        ("10 a second", 20, "0.1"),
    ] {
        let [nextval, next_id] = ["nextval('plain')", "next_id(2)"].map(|call| {
            let wait = if pause.is_empty() { String::new() } else { format!(", count(pg_sleep({pause}))") };
            let plan = db.text(&format!("EXPLAIN (ANALYZE, WAL, TIMING OFF, FORMAT YAML) SELECT count({call}){wait} FROM generate_series(1, {count})"));
            let bytes = plan.lines().find_map(|line| line.trim().strip_prefix("WAL Bytes: ")?.parse::<f64>().ok());
            bytes.expect("the plan reports its WAL") / f64::from(count)
        });
        println!("  {pace}: nextval {nextval:.3}, next_id {next_id:.3}");
    }
}

pub fn memory(server: &Server) {
    let touch_all = |db: &mut Connection, call: &str, times: u32| {
        for first in (0..8192).step_by(1024) {
            db.run(&format!("SELECT count({call}) FROM (SELECT generate_series(0, 1024 * {times} - 1) % 1024 + {first} AS shard) AS shards"));
        }
    };
    println!("A backend's private memory, in kB above a fresh one's");
    for (name, call) in [
        ("next_id", "next_id(shard)"),
        (
            "PostgreSQL's caches alone",
            "pg_sequence_last_value(format('shard_%s.id_seq', to_char(shard, 'FM0000'))::regclass)",
        ),
    ] {
        let mut db = server.connect();
        db.run("SELECT next_id()");
        let fresh = private_kilobytes(&mut db);
        touch_all(&mut db, call, 1);
        println!("  {name}, after 8,192 shards: {}", private_kilobytes(&mut db) - fresh);
        if name == "next_id" {
            touch_all(&mut db, call, 1000);
            println!("  {name}, after 8,192,000 more IDs: {}", private_kilobytes(&mut db) - fresh);
        }
    }
}

fn private_kilobytes(db: &mut Connection) -> i64 {
    db.value(r"SELECT substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\s*(\d+)')::bigint")
}
