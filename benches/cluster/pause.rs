//! How long a writer waits while its shard moves.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use shardid_benches::{Target, interleaved, judge, seconds};
use shardid_harness::{Cluster, Failure};

/// A shard, and how many rows it has.
const SHARDS: [(u32, u32); 2] = [(2, 200_000), (4, 2_000_000)];
const BETWEEN_WRITES: Duration = Duration::from_millis(10);
const MOST_WRITES: u32 = 60_000;

pub fn measure(cluster: &Cluster) {
    for (shard, rows) in SHARDS {
        let fill = format!(
            "INSERT INTO shard_{shard:04}.photos (caption) SELECT md5(n::text) FROM generate_series(1, {rows}) n"
        );
        cluster.server("a").connect().run(&fill);
    }
    let pauses = interleaved(5, &SHARDS, |&(shard, rows)| {
        let (pause, time) = move_under_load(cluster, shard);
        println!("  {rows} rows moved in {time:.1} s, and the slowest write took {pause:.3} s");
        pause
    });
    println!(
        "The longest pause of a move: 200,000 rows {:.3} s, 2,000,000 rows {:.3} s",
        pauses[0], pauses[1]
    );
    judge("seconds at 200,000 rows", pauses[0], Target::AtMost(0.5));
    judge("2,000,000 over 200,000", pauses[1] / pauses[0], Target::AtMost(1.0));
}

fn move_under_load(cluster: &Cluster, shard: u32) -> (f64, f64) {
    let mut db = cluster.connect();
    let owner = db.text(&format!("SELECT server FROM shardid.shard_map WHERE shard = {shard}"));
    let target = if owner == "a" { "b" } else { "a" };
    db.run("CALL shardid.drop_old_copies()");
    cluster.servers().for_each(|server| server.connect().run("CHECKPOINT"));
    let call = format!("CALL shardid.move_shard({shard}, '{target}')");
    slowest_write_during(cluster, shard, || db.run(&call))
}

/// The longest that one write to the shard took with its retries, and how long `work` took.
pub fn slowest_write_during(cluster: &Cluster, shard: u32, work: impl FnOnce()) -> (f64, f64) {
    let mut writer = cluster.connect();
    let insert = format!("INSERT INTO sharded.photos VALUES (next_id_for({shard}), 'new')");
    writer.run(&insert);

    let is_moved = AtomicBool::new(false);
    thread::scope(|scope| {
        let writing = scope.spawn(|| {
            let mut write = |_| {
                let start = Instant::now();
                while let Err(failure) = writer.client.batch_execute(&insert).map_err(Failure::from)
                {
                    assert_eq!(failure.sqlstate, "40001", "{}", failure.text);
                    thread::sleep(Duration::from_millis(2));
                }
                let time = start.elapsed();
                thread::sleep(BETWEEN_WRITES.saturating_sub(time));
                time.as_secs_f64()
            };
            (0..MOST_WRITES)
                .take_while(|_| !is_moved.load(Ordering::Relaxed))
                .map(&mut write)
                .fold(0.0, f64::max)
        });
        let time = seconds(work);
        is_moved.store(true, Ordering::Relaxed);
        (writing.join().expect("the writer ends"), time)
    })
}
