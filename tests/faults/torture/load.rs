//! One client: transactions of every shape, on a server that keeps failing.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use postgres::{Client, Config, NoTls};
use rand::Rng;
use rand::rngs::StdRng;

use super::ledger::{Ledger, SHARDS};

/// Bounds the load even if nobody stops it.
const MOST_ATTEMPTS: usize = 100_000;

/// Reads more pages than a small buffer pool holds.
const EVICT: &str =
    "SET LOCAL enable_seqscan = off; SELECT sum(length(prosrc)) FROM pg_proc WHERE oid > 0";

pub struct Load<'a> {
    pub ledger: &'a Ledger,
    pub random: StdRng,
    pub largest_batch: u32,
}

impl Load<'_> {
    pub fn run(mut self, server: &Config, stop: &AtomicBool) {
        let mut connection = None;
        for _ in (0..MOST_ATTEMPTS).take_while(|_| !stop.load(SeqCst)) {
            let Some(client) = &mut connection else {
                connection = server
                    .connect(NoTls)
                    .inspect_err(|_| std::thread::sleep(std::time::Duration::from_millis(10)))
                    .ok();
                continue;
            };
            if let Err(error) = self.transact(client) {
                let is_interruption = error.code().is_none_or(|code| code.code().starts_with("57"));
                assert!(is_interruption, "{error:?}");
                connection = None;
            }
        }
    }

    fn transact(&mut self, client: &mut Client) -> Result<(), postgres::Error> {
        let shard = self.random.random_range(0..SHARDS);
        let promise = self.ledger.promise(shard);
        let count = self.random.random_range(1..=self.largest_batch);
        let ids = if self.random.random_ratio(1, 4) {
            format!("next_id({shard}) FROM generate_series(1, {count})")
        } else {
            format!("next_ids({count}, {shard})")
        };
        let mint = |client: &mut Client| -> Result<Vec<i64>, postgres::Error> {
            Ok(client.query_one(&format!("SELECT ARRAY(SELECT {ids})"), &[])?.get(0))
        };

        client.batch_execute("BEGIN; SAVEPOINT s")?;
        let mut ids = mint(client)?;
        match self.random.random_range(0..8) {
            // The transaction goes on to commit, so these IDs are promised too.
            0 => client.batch_execute("ROLLBACK TO s")?,
            1 => client.batch_execute(EVICT)?,
            2 | 3 => ids.push(
                client
                    .query_one(
                        &format!("INSERT INTO t VALUES (next_id({shard})) RETURNING id"),
                        &[],
                    )?
                    .get(0),
            ),
            4 => {
                client.batch_execute("ROLLBACK TO s")?;
                ids.extend(mint(client)?);
            }
            _ => {}
        }
        self.ledger.check(&promise, &ids);

        match self.random.random_range(0..8) {
            0 => client.batch_execute("ROLLBACK"),
            1 => {
                let name: u64 = self.random.random();
                client.batch_execute(&format!("PREPARE TRANSACTION '{name}'"))?;
                // If we are cut off now, the next round commits it.
                self.ledger.acknowledge(&promise, &ids);
                client.batch_execute(&format!("COMMIT PREPARED '{name}'"))
            }
            _ => client.batch_execute("COMMIT").map(|()| self.ledger.acknowledge(&promise, &ids)),
        }
    }
}
