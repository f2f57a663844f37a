//! Rounds of concurrent minting, each disturbed along the way and ended by a crash.
//! The seed fixes every choice, though not how the threads interleave.

mod ledger;
mod load;
mod rewinds;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use shardid_harness::{Builder, Edition, Server, in_both_editions, wait_until};

use ledger::{Ledger, SHARDS};
use load::Load;

const CLIENTS: usize = 3;
/// It shares no factor with the number of endings, so rewinds meet them all.
const ROUNDS_PER_REWIND: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    KilledBackend,
    ImmediateStop,
    Promotion,
}

/// Taken in turn, so that even a short run has them all.
const ENDINGS: [Ending; 5] = [
    Ending::ImmediateStop,
    Ending::KilledBackend,
    Ending::Promotion,
    Ending::ImmediateStop,
    Ending::KilledBackend,
];

/// Stops the clients even when the round panics.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

struct Torture {
    server: Server,
    random: StdRng,
    /// The furthest that the clock has been set ahead, in seconds.
    peak: i32,
    /// A clock that lies within the ranges that the last rewinds spent.
    spent_clock: Option<i32>,
}

impl Torture {
    /// Usually to behind the peak, where time cannot hide a lost tick.
    fn next_clock(&mut self) -> String {
        if let Some(clock) = self.spent_clock.filter(|_| self.random.random_ratio(1, 4)) {
            return format!("{clock:+}");
        }
        if self.random.random_ratio(1, 5) {
            self.peak += 600;
            return format!("{:+}", self.peak);
        }
        format!("{:+}", self.peak - self.random.random_range(1..3600))
    }

    fn synchronous_standby(&mut self) -> Server {
        let clock = self.next_clock();
        let standby = self.server.standby(&clock);
        let mut db = self.server.superuser();
        db.run("ALTER SYSTEM SET synchronous_standby_names = '*'");
        // A restart leaves no moment in which only some processes know the setting.
        self.server.stop();
        self.server.resume();
        self.server.superuser().wait_until("SELECT sync_state = 'sync' FROM pg_stat_replication");
        standby
    }

    fn disturb(&mut self) {
        match self.random.random_range(0..5) {
            0 => self.server.superuser().run("CHECKPOINT"),
            // Cutting off a commit that waits for its standby would acknowledge it early.
            choice @ (1 | 2) => self.server.superuser().run(&format!(
                "SELECT pg_{}_backend(pid) FROM pg_stat_activity
                 WHERE application_name = 'load' AND current_setting('synchronous_standby_names') = '' LIMIT 1",
                if choice == 1 { "terminate" } else { "cancel" }
            )),
            _ => {
                let clock = self.next_clock();
                self.server.set_clock(&clock);
            }
        }
    }

    fn round(&mut self, ledger: &Ledger, ending: Ending, rewinds: bool, batches: &[u32]) {
        let mut db = self.server.superuser();
        for commit in
            db.column::<String>("SELECT format('COMMIT PREPARED %L', gid) FROM pg_prepared_xacts")
        {
            db.run(&commit);
        }
        let standby = (ending == Ending::Promotion).then(|| self.synchronous_standby());
        let largest_batch = *batches.choose(&mut self.random).unwrap();
        let mut config = self.server.client_config();
        config.application_name("load");

        let stop = AtomicBool::new(false);
        thread::scope(|scope| {
            let _stop = StopOnDrop(&stop);
            let clients = [(); CLIENTS].map(|()| {
                let load =
                    Load { ledger, random: StdRng::from_rng(&mut self.random), largest_batch };
                scope.spawn(|| load.run(&config, &stop))
            });
            // First, while no client that was cut off has left a prepared transaction in the way.
            if rewinds {
                self.peak += rewinds::CLEARANCE;
                self.spent_clock = Some(rewinds::jump_and_rewind(&self.server, ledger, self.peak));
            }
            for _ in 0..4 {
                self.disturb();
                let target = ledger.transactions() + self.random.random_range(1..30);
                wait_until("the clients commit", || {
                    ledger.transactions() >= target || clients.iter().any(|it| it.is_finished())
                });
            }
            match ending {
                Ending::KilledBackend => {
                    let mut victim = self.server.superuser();
                    self.server.kill_backend(victim.pid());
                }
                Ending::ImmediateStop | Ending::Promotion => self.server.crash(),
            }
        });

        if let Some(standby) = standby {
            standby.promote();
            self.server = standby;
        } else if ending == Ending::ImmediateStop {
            let clock = self.next_clock();
            self.server.set_clock(&clock);
            self.server.resume();
        }
    }
}

fn torture(builder: Builder, seed: u64, crashes: usize, ids: usize, batches: &[u32]) {
    // The clock's steps must not pass for timeouts.
    let settings = "max_prepared_transactions = 50\nwal_sender_timeout = 0\nwal_receiver_timeout = 0\nwal_retrieve_retry_interval = 20ms";
    let server = builder.set(settings).start();
    server.connect().run(&format!(
        "CALL shardid.create_shards({SHARDS}); CREATE TABLE t (id bigint PRIMARY KEY)"
    ));
    // The plain edition cannot.
    let can_rewind: bool =
        server.connect().value("SELECT to_regproc('shardid.rewind') IS NOT NULL");
    let mut torture =
        Torture { server, random: StdRng::seed_from_u64(seed), peak: 0, spent_clock: None };
    let ledger = Ledger::default();

    let mut endings = Vec::new();
    while endings.len() < crashes || ledger.count() < ids {
        endings.push(ENDINGS[endings.len() % ENDINGS.len()]);
        let rewinds = can_rewind && endings.len() % ROUNDS_PER_REWIND == 1;
        torture.round(&ledger, *endings.last().unwrap(), rewinds, batches);
    }
    let mut db = torture.server.connect();
    for shard in 0..SHARDS {
        ledger.check(&ledger.promise(shard), &[db.value(&format!("SELECT next_id({shard})"))]);
    }
    ledger.assert_distinct();
    let promotions = endings.iter().filter(|ending| **ending == Ending::Promotion).count();
    println!(
        "seed {seed}: {} crashes, {promotions} of them failovers; {} rewinds; {} IDs in {} transactions; none repeated, or fell unasked",
        endings.len(),
        ledger.rewinds(),
        ledger.count(),
        ledger.transactions()
    );
}

fn seed(default: u64) -> u64 {
    std::env::var("SEED").map_or(default, |seed| seed.parse().expect("SEED is a number"))
}

fn roomy(edition: Edition) -> Builder {
    Server::builder().edition(edition)
}

fn cramped(edition: Edition) -> Builder {
    roomy(edition).initdb_option("--data-checksums").set("shared_buffers = 512kB")
}

in_both_editions!(short_run);
fn short_run(edition: Edition) {
    torture(roomy(edition).fake_clock(), seed(1), 10, 0, &[1, 50, 3000]);
}

in_both_editions!(short_run_with_checksums_and_few_buffers);
fn short_run_with_checksums_and_few_buffers(edition: Edition) {
    torture(cramped(edition).fake_clock(), seed(2), 10, 0, &[1, 50, 3000]);
}

fn long(builder: Builder, edition: Edition, seed: u64) {
    let (ids, largest_batch) = match edition {
        Edition::Extension => (50_000_000, 20_000),
        Edition::Plain => (10_000_000, 5_000),
    };
    torture(builder.lagging_fake_clock(), seed, 200, ids, &[1, 50, largest_batch]);
}

in_both_editions!(
    #[ignore = "minutes long: make torture"]
    long_run,
    #[ignore = "minutes long: make torture"]
    long_run_with_checksums_and_few_buffers,
);

fn long_run(edition: Edition) {
    long(roomy(edition), edition, seed(3));
}

fn long_run_with_checksums_and_few_buffers(edition: Edition) {
    long(cramped(edition), edition, seed(4));
}
