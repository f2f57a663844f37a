//! What moves cost: many small shards at once, and one large one.

use std::process::Stdio;

use shardid_benches::{Target, interleaved, judge, seconds, server};
use shardid_harness::{Cluster, Connection, output_of};

use crate::pause::slowest_write_during;
use crate::{PHOTOS, ROUTER};

const SMALL_SHARDS: u32 = 100;
const INDEXES: &str = "CALL shardid.migrate('indexes', $$
    ALTER TABLE photos ADD taken timestamptz; CREATE INDEX ON photos (caption); CREATE INDEX ON photos (taken) $$)";

/// Shards on server `a`, and a router.
fn start(shards: u32) -> (Cluster, Connection) {
    let cluster = Cluster::unjoined(&Cluster::builder(server()), 2);
    cluster.add(0);
    cluster.add(1);
    let mut db = cluster.connect();
    db.run(&format!("CALL shardid.create_shards({shards}, '{{a}}')"));
    db.run(PHOTOS);
    db.run(ROUTER);
    (cluster, db)
}

/// The owner of shard 0, and the other server.
fn ends(db: &mut Connection) -> [&'static str; 2] {
    db.run("CALL shardid.drop_old_copies()");
    let owner = db.text("SELECT server FROM shardid.shard_map WHERE shard = 0");
    if owner == "a" { ["a", "b"] } else { ["b", "a"] }
}

fn judge_pause(pauses: &[f64]) {
    let longest = pauses.iter().copied().fold(0.0, f64::max);
    judge("the longest write of all rounds, in seconds", longest, Target::AtMost(0.5));
}

pub fn many_small_shards() {
    let (cluster, mut db) = start(SMALL_SHARDS);
    db.run("INSERT INTO sharded.photos SELECT next_id_for(n), md5(n::text) FROM generate_series(1, 10000) n");
    let mut pauses = Vec::new();
    let times = interleaved(5, &[false, true], |&takes_all| {
        let [source, target] = ends(&mut db);
        let (pause, time) = slowest_write_during(&cluster, 0, || {
            if takes_all {
                db.run(&format!("CALL shardid.drain('{source}')"));
            } else {
                db.run(&format!("CALL shardid.move_shard(0, '{target}')"));
                db.run(&format!("CALL shardid.move_shard(0, '{source}')"));
            }
        });
        // Adding a drained server again lets it take shards.
        db.run(&format!("SELECT shardid.add_server('{source}')"));
        pauses.push(pause);
        time / if takes_all { SMALL_SHARDS.into() } else { 2.0 }
    });
    println!(
        "Moving a shard of 100 rows: alone {:.3} s, as one of {SMALL_SHARDS} {:.3} s",
        times[0], times[1]
    );
    judge("one of many over one alone", times[1] / times[0], Target::AtMost(0.33));
    judge_pause(&pauses);
}

pub fn one_large_shard() {
    let (cluster, mut db) = start(1);
    db.run(INDEXES);
    cluster.server("a").connect().run(
        "INSERT INTO shard_0000.photos (caption, taken)
         SELECT md5(n::text), now() - random() * interval '1 year' FROM generate_series(1, 2000000) n",
    );
    let mut pauses = Vec::new();
    let times = interleaved(3, &[false, true], |&moves| {
        let [source, target] = ends(&mut db);
        cluster.server(source).connect().run("VACUUM");
        cluster.servers().for_each(|server| server.connect().run("CHECKPOINT"));
        if moves {
            let call = format!("CALL shardid.move_shard(0, '{target}')");
            let (pause, time) = slowest_write_during(&cluster, 0, || db.run(&call));
            pauses.push(pause);
            return time;
        }
        let time = seconds(|| {
            let mut dump = cluster.server(source).client("pg_dump");
            let mut dump = dump
                .arg("--schema=shard_0000")
                .stdout(Stdio::piped())
                .spawn()
                .expect("pg_dump runs");
            let mut psql = cluster.server(target).client("psql");
            output_of(
                psql.args(["-X", "-v", "ON_ERROR_STOP=1"])
                    .stdin(dump.stdout.take().expect("a pipe")),
            );
            assert!(dump.wait().expect("pg_dump ends").success());
        });
        cluster.server(target).connect().run("DROP SCHEMA shard_0000 CASCADE");
        time
    });
    println!(
        "2,000,000 rows with three indexes: pg_dump piped to psql {:.1} s, a move {:.1} s",
        times[0], times[1]
    );
    judge("the move over the pipe", times[1] / times[0], Target::AtMost(2.0));
    judge_pause(&pauses);
}
