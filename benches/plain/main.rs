//! What the plain edition costs. docs/plain.md explains each figure.

use shardid_benches::inserts::{KEYS, one_row_rate};
use shardid_benches::{Target, interleaved, judge, seconds, server};
use shardid_harness::{Connection, Edition, Server};

const ROWS: u32 = 50_000;
const ROUNDS: usize = 15;

/// Instagram's function reads its two inputs with queries. Assignments do the same for less.
const BASELINES: &str = "
    CREATE SEQUENCE counter;
    CREATE FUNCTION by_queries() RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE
        counter bigint;
        unix_ms bigint;
    BEGIN
        SELECT nextval('counter') % 1024 INTO counter;
        SELECT floor(extract(epoch FROM clock_timestamp()) * 1000) INTO unix_ms;
        RETURN ((unix_ms - 1704067200000) << 23) | (5 << 10) | counter;
    END $$;
    CREATE FUNCTION by_assignments() RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE
        counter bigint := nextval('counter') % 1024;
        unix_ms bigint := floor(extract(epoch FROM clock_timestamp()) * 1000);
    BEGIN
        RETURN ((unix_ms - 1704067200000) << 23) | (5 << 10) | counter;
    END $$";

fn main() {
    let server = server().edition(Edition::Plain).start();
    let mut db = server.connect();
    db.run(BASELINES);
    db.run("SELECT shardid.create_shard(5); SET max_parallel_workers_per_gather = 0");
    db.run("SET synchronous_commit = off");
    bulk(&mut db);
    one_row(&server);
    decoding(&mut db);
}

/// The median time of each statement, in nanoseconds for each of `rows` rows.
fn nanoseconds_per_row(db: &mut Connection, rows: u32, statements: &[String]) -> Vec<f64> {
    interleaved(ROUNDS, statements, |sql| seconds(|| db.run(sql)) * 1e9 / f64::from(rows))
}

fn bulk(db: &mut Connection) {
    let over_series = |call| format!("SELECT count({call}) FROM generate_series(1, {ROWS})");
    let statements = [
        over_series("by_queries()"),
        over_series("by_assignments()"),
        over_series("next_id(5)"),
        format!("SELECT count(*) FROM next_ids({ROWS}, 5)"),
    ];
    let times = nanoseconds_per_row(db, ROWS, &statements);
    println!(
        "Bulk minting, ns an ID: Instagram's function {:.0}, with assignments {:.0}, next_id(5) {:.0}, next_ids {:.0}",
        times[0], times[1], times[2], times[3]
    );
    judge("next_id's time over Instagram's function", times[2] / times[0], Target::AtMost(1.0));
    println!("  over the one with assignments: {:.2}", times[2] / times[1]);
    for (name, sql) in [("next_id", &statements[2]), ("next_ids", &statements[3])] {
        let start = db.text("SELECT pg_current_wal_insert_lsn()");
        db.run(sql);
        let bytes =
            db.text(&format!("SELECT round((pg_current_wal_insert_lsn() - '{start}') / {ROWS})"));
        println!("  WAL bytes an ID, by {name}: {bytes}");
    }
}

fn one_row(server: &Server) {
    let rates = interleaved(31, &KEYS, |key| {
        server.connect().run(&format!(
            "DROP TABLE IF EXISTS photos; CREATE TABLE photos (id {key} PRIMARY KEY, owner integer)"
        ));
        one_row_rate(server, "INSERT INTO photos (owner) VALUES (1)", 4000)
    });
    println!("One-row inserts: bigserial {:.0} rows a second, next_id() {:.0}", rates[0], rates[1]);
    judge("next_id's rate over bigserial's", rates[1] / rates[0], Target::AtLeast(0.65));
}

fn decoding(db: &mut Connection) {
    const TIME: &str = "timestamptz '2024-01-01 00:00Z' + (id >> 23) * interval '1 ms'";
    const STORED: u32 = 200_000;
    db.run(&format!("CREATE TABLE minted AS SELECT next_ids({STORED}, 5) AS id"));
    db.run("VACUUM ANALYZE minted");
    for (function, shifts) in [
        ("id_shard(id)", "(id >> 10) & 8191"),
        ("id_sequence(id)", "id & 1023"),
        ("id_time(id)", TIME),
        ("decode_id(id)", &format!("ROW({TIME}, (id >> 10) & 8191, id & 1023)")),
    ] {
        let statements = [function, shifts].map(|it| format!("SELECT count({it}) FROM minted"));
        let times = nanoseconds_per_row(db, STORED, &statements);
        println!("Decoding: {function} {:.0} ns a row, the same inline {:.0}", times[0], times[1]);
        judge("its time over that", times[0] / times[1], Target::AtMost(1.2));
    }
}
