//! 3,000,000 IDs from three nodes at once, through a crash, a failover and a rebalance.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::time::Duration;

use shardid_harness::{Citus, Connection, Server, wait_until};

use crate::distributed_tables;

const TOTAL: usize = 3_000_000;
/// The first mints where it is sent, and the second on the workers.
const INSERTS: [&str; 2] = [
    "INSERT INTO b (k) SELECT generate_series(1, 5000) RETURNING id",
    "INSERT INTO b (k) SELECT k FROM a RETURNING id",
];

/// Every ID that a commit has acknowledged.
#[derive(Default)]
struct Ledger {
    ids: Mutex<HashSet<i64>>,
    repeats: Mutex<Vec<i64>>,
    is_closed: AtomicBool,
}

impl Ledger {
    fn count(&self) -> usize {
        self.ids.lock().unwrap().len()
    }

    /// Inserts through the node on `port` until the ledger is closed. A fault fails a statement.
    fn fill(&self, port: &AtomicU16, template: &postgres::Config) {
        let mut client: Option<postgres::Client> = None;
        for insert in INSERTS.iter().cycle().take(100_000) {
            if self.is_closed.load(Ordering::Relaxed) {
                return;
            }
            let connect =
                || template.clone().port(port.load(Ordering::Relaxed)).connect(postgres::NoTls);
            client = client.or_else(|| connect().ok());
            match client.as_mut().map(|client| client.query(*insert, &[])) {
                Some(Ok(rows)) => {
                    let mut ids = self.ids.lock().unwrap();
                    let repeated = rows.iter().map(|row| row.get(0)).filter(|id| !ids.insert(*id));
                    self.repeats.lock().unwrap().extend(repeated);
                }
                _ => {
                    client = None;
                    std::thread::sleep(Duration::from_millis(50));
                }
            }
        }
    }

    fn wait_for(&self, total: usize) {
        while self.count() < total {
            let before = self.count();
            wait_until("more IDs are minted", || self.count() > before);
        }
    }
}

struct Close<'a>(&'a Ledger);

impl Drop for Close<'_> {
    fn drop(&mut self) {
        self.0.is_closed.store(true, Ordering::Relaxed);
    }
}

fn count_rows(db: &mut Connection) -> usize {
    db.value::<i64>("SELECT count(*) FROM b") as usize
}

#[test]
fn no_id_repeats_through_a_crash_a_failover_and_a_rebalance() {
    let builder = Citus::builder(Server::builder().lagging_fake_clock())
        .set("citus.recover_2pc_interval = 200ms");
    let mut cluster = Citus::unjoined(&builder, 3);
    let spare = cluster.workers.pop().unwrap();
    cluster.join();
    let mut db = cluster.connect();
    db.run("CREATE EXTENSION shardid");
    distributed_tables(&mut db);
    let standby = cluster.workers[1].standby("-3600");
    let mut primary = cluster.workers[1].connect();
    primary.run("ALTER SYSTEM SET synchronous_standby_names = 'walreceiver'");
    primary.run("SELECT pg_reload_conf()");
    primary.wait_until("SELECT sync_state = 'sync' FROM pg_stat_replication");

    let ports: Vec<AtomicU16> = cluster.nodes().map(|node| node.port.into()).collect();
    let mut template = postgres::Config::new();
    template.host("127.0.0.1").user("postgres").options("-c lock_timeout=5s");
    let ledger = Ledger::default();
    std::thread::scope(|scope| {
        let _close = Close(&ledger);
        for port in &ports {
            scope.spawn(|| ledger.fill(port, &template));
        }
        ledger.wait_for(TOTAL / 5);
        // With its clock an hour back, only its WAL keeps it above its earlier IDs.
        cluster.workers[0].crash();
        cluster.workers[0].set_clock("-3600");
        cluster.workers[0].resume();

        ledger.wait_for(TOTAL * 2 / 5);
        cluster.workers[1].crash();
        standby.promote();
        ports[2].store(standby.port, Ordering::Relaxed);
        db.run(&format!(
            "SELECT citus_update_node(nodeid, '127.0.0.1', {}, force => true) FROM pg_dist_node WHERE nodeport = {}",
            standby.port, cluster.workers[1].port
        ));
        db.wait_until("SELECT bool_and(metadatasynced) FROM pg_dist_node");

        ledger.wait_for(TOTAL * 3 / 5);
        wait_until("the worker is added", || {
            db.client
                .batch_execute(&format!("SELECT citus_add_node('127.0.0.1', {})", spare.port))
                .is_ok()
        });
        db.run("SELECT rebalance_table_shards()");
        ledger.wait_for(TOTAL.max(ledger.count() + 50_000));
    });
    assert_eq!(*ledger.repeats.lock().unwrap(), [0; 0]);
    let ids = ledger.ids.lock().unwrap();
    // A failed try to add the last worker uses up a number.
    let minters: HashSet<i64> = ids.iter().map(|id| id >> 10 & 8191).collect();
    assert!(minters.len() == 4 && minters.is_superset(&[0, 8190, 8191].into()), "{minters:?}");
    db.run("SELECT recover_prepared_transactions()");
    assert!(count_rows(&mut db) >= ids.len());
    println!("{} IDs were acknowledged, and none twice", ids.len());
}
