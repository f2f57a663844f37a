//! Writers that keep a record, outside the database, of what was acknowledged.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use shardid_harness::{Connection, Failure, Server};

const MOST_WRITES: usize = 50_000;

#[derive(Default)]
pub struct Ledger {
    pub inserted: BTreeSet<i64>,
    pub updated: BTreeSet<i64>,
    pub failures: Vec<Failure>,
}

#[derive(Default)]
pub struct Load {
    is_over: Arc<AtomicBool>,
    writers: Vec<JoinHandle<Ledger>>,
}

impl Load {
    /// Inserts for each user in turn, and updates every other row.
    pub fn through_router(self, coordinator: &Server, users: &[usize]) -> Self {
        let insert = |user| {
            format!("INSERT INTO sharded.photos (id, user_id) VALUES (next_id_for({user}), {user})")
        };
        self.with_writer(coordinator, "sharded.photos".into(), users.iter().map(insert).collect())
    }

    /// Writes whether or not the server owns the shard, with IDs that need no generator.
    pub fn directly(self, server: &Server, shard: usize) -> Self {
        let table = format!("shard_{shard:04}.photos");
        let id = format!("make_id(clock_timestamp(), {shard}, {})", 1000 + self.writers.len());
        let insert = format!("INSERT INTO {table} (id, user_id) VALUES ({id}, {shard})");
        self.with_writer(server, table, vec![insert])
    }

    fn with_writer(mut self, server: &Server, table: String, inserts: Vec<String>) -> Self {
        let (config, is_over) = (server.client_config(), self.is_over.clone());
        self.writers.push(thread::spawn(move || {
            let (mut ledger, mut client) = (Ledger::default(), None);
            for (turn, insert) in inserts.iter().cycle().take(MOST_WRITES).enumerate() {
                thread::sleep(Duration::from_millis(8));
                if is_over.load(Ordering::Relaxed) {
                    break;
                }
                client = client.filter(|it: &postgres::Client| !it.is_closed());
                client = client.or_else(|| config.connect(postgres::NoTls).ok());
                let Some(client) = &mut client else { continue };
                let mut write = || -> Result<(), postgres::Error> {
                    let id: i64 = client.query_one(&format!("{insert} RETURNING id"), &[])?.get(0);
                    assert!(ledger.inserted.insert(id), "{id} was minted twice");
                    if turn % 2 == 0 {
                        let update =
                            format!("UPDATE {table} SET caption = 'updated' WHERE id = {id}");
                        assert_eq!(client.execute(&update, &[])?, 1, "{id} has vanished");
                        ledger.updated.insert(id);
                    }
                    Ok(())
                };
                if let Err(error) = write() {
                    ledger.failures.push(error.into());
                }
            }
            ledger
        }));
        self
    }

    /// Stops the writers, and checks that the router shows all that was acknowledged.
    pub fn audit(mut self, db: &mut Connection) -> Ledger {
        self.is_over.store(true, Ordering::Relaxed);
        let mut all = Ledger::default();
        for ledger in self.writers.drain(..).map(|writer| writer.join().unwrap()) {
            all.inserted.extend(ledger.inserted);
            all.updated.extend(ledger.updated);
            all.failures.extend(ledger.failures);
        }
        assert!(
            all.updated.len() > 5,
            "the writers got too little done: {:?}",
            all.failures.first()
        );
        for (acknowledged, filter) in
            [(&all.inserted, "true"), (&all.updated, "caption = 'updated'")]
        {
            let found = BTreeSet::from_iter(
                db.column(&format!("SELECT id FROM sharded.photos WHERE {filter}")),
            );
            assert_eq!(
                acknowledged.difference(&found).collect::<Vec<_>>(),
                [&0; 0],
                "lost where {filter}"
            );
        }
        all
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}
