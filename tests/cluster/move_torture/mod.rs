//! Moves that are interrupted at random, under mixed writes whose ledger is kept outside.

mod ledger;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use shardid_harness::Cluster;

use self::ledger::{SHARDS, Writer};
use crate::{STEPS, assert_no_trace_of_a_move, drain_until, migrate, routed};

const FAULTS: [Fault; 4] = [Fault::Kill, Fault::Stop, Fault::Cancel, Fault::Freeze];

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Stop,
    Cancel,
    Freeze,
}

#[test]
fn a_few_moves_are_interrupted() {
    torture(4, 13);
}

#[test]
#[ignore = "make torture runs it"]
fn three_hundred_moves_are_interrupted() {
    torture(300, std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number")));
}

/// Ends the writers, even if the test fails.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn torture(moves: usize, seed: u64) {
    let mut cluster = Cluster::start(2);
    let mut db = routed(&cluster, SHARDS, "a");
    db.run(&migrate(
        "tickets",
        "CREATE TABLE tickets (number serial PRIMARY KEY, photo bigint UNIQUE)",
    ));
    db.run("ALTER SERVER a OPTIONS (SET connect_timeout '2'); ALTER SERVER b OPTIONS (SET connect_timeout '2')");
    let writers = [
        Writer::through_router(&cluster.coordinator, seed),
        Writer::directly(&cluster.data, seed + 1),
        Writer::directly(&cluster.data, seed + 2),
    ];
    let (is_over, mut random) = (AtomicBool::new(false), StdRng::seed_from_u64(seed));
    let (mut interrupted, mut aborted) = (0, 0);
    let ledgers = thread::scope(|scope| {
        let ending = Ending(&is_over);
        let writing = writers.map(|writer| scope.spawn(|| writer.write_until(&is_over)));
        while interrupted < moves {
            let fault = FAULTS[interrupted % FAULTS.len()];
            interrupted += usize::from(interrupt_one(&mut cluster, fault, &mut random));
            aborted += usize::from(settle(&cluster, random.random_ratio(1, 3)));
        }
        drop(ending);
        writing.map(|writer| writer.join().unwrap())
    });
    let (acknowledged, in_doubt) = ledger::audit(&ledgers, &cluster);
    assert_no_trace_of_a_move(&cluster);
    println!(
        "{interrupted} moves were interrupted, and {aborted} then aborted. \
         All {acknowledged} acknowledged writes survived, and {in_doubt} more were in doubt."
    );
}

/// Says whether the move was still unfinished when the fault struck.
fn interrupt_one(cluster: &mut Cluster, fault: Fault, random: &mut StdRng) -> bool {
    let (mut db, mut driver) = (cluster.connect(), cluster.connect());
    let source = db.text("SELECT DISTINCT server FROM shardid.shard_map");
    let target = if source == "a" { "b" } else { "a" };
    let (step, victim) =
        (STEPS.choose(random).unwrap(), *["local", "a", "b"].choose(random).unwrap());
    driver.run(&drain_until(&source, step, false));
    let (pid, rest) = (driver.pid(), drain_until(&source, "done", false));
    let driver = thread::spawn(move || driver.client.batch_execute(&rest));
    thread::sleep(Duration::from_millis(random.random_range(0..250)));
    let is_unfinished = !driver.is_finished();
    println!("{fault:?} on {victim} after {step}, from {source} to {target}");
    match fault {
        Fault::Kill => {
            const WRITER: &str =
                "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'";
            let mut server = cluster.server(victim).connect();
            server.wait_until(&format!("SELECT EXISTS ({WRITER})"));
            cluster.server(victim).kill_backend(server.value(WRITER));
        }
        Fault::Stop => cluster.server_mut(victim).crash_and_recover(),
        Fault::Cancel => db.run(&format!("SELECT pg_cancel_backend({pid})")),
        Fault::Freeze => {
            // One in five outlasts the deadlines.
            let longest = if random.random_ratio(1, 5) { 8000..9000 } else { 100..1500 };
            let _frozen = cluster.server(victim).freeze();
            thread::sleep(Duration::from_millis(random.random_range(longest)));
        }
    }
    _ = driver.join().unwrap();
    is_unfinished
}

/// Ends whatever move is unfinished, and says whether by aborting it.
fn settle(cluster: &Cluster, would_abort: bool) -> bool {
    let mut db = cluster.connect();
    let unfinished =
        db.text("SELECT DISTINCT target, step FROM shardid.moves WHERE finished_at IS NULL");
    let Some((target, step)) = unfinished.split_once('|') else { return false };
    let aborts = would_abort && !["opening", "cleaning"].contains(&step);
    let call = if aborts { "abort_move(0)".into() } else { format!("move_shard(0, '{target}')") };
    db.run(&format!("CALL shardid.{call}"));
    db.run("CALL shardid.drop_old_copies()");
    aborts
}
