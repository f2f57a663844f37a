//! A `Cluster` through moves, failovers and outages.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use shardid_client::{Cluster, ClusterOptions, Error, Id, Key, Result};
use shardid_harness::{self as harness, Server, wait_until};
use tokio::task::JoinHandle;

use crate::{
    POST, RUNTIME, caption, connect, connect_with, migrate, post, refusal, settings, wait,
    with_photos,
};

/// Nothing in it refuses a write that comes twice.
const LEDGER: &str = "
    CREATE TABLE entries (id bigint PRIMARY KEY DEFAULT next_id(), number bigint NOT NULL);
    CREATE TABLE totals (id integer PRIMARY KEY, odd_entries bigint NOT NULL);
    INSERT INTO totals VALUES (1, 0)";

#[derive(Default)]
struct Load {
    next_number: AtomicI64,
    is_stopped: AtomicBool,
    acknowledged: Mutex<HashMap<i64, Id>>,
    errors: Mutex<Vec<(i64, Error)>>,
}

impl Load {
    fn start(self: &Arc<Self>, cluster: &Cluster) -> JoinHandle<()> {
        let (load, cluster) = (Arc::clone(self), cluster.clone());
        RUNTIME.spawn(async move {
            let numbers = std::iter::repeat_with(|| load.next_number.fetch_add(1, Relaxed));
            for number in numbers.take(100_000).take_while(|_| !load.is_stopped.load(Relaxed)) {
                match Self::write_and_read(&cluster, number).await {
                    Ok(id) => _ = load.acknowledged.lock().unwrap().insert(number, id),
                    Err(error) => load.errors.lock().unwrap().push((number, error)),
                }
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        })
    }

    /// An even number is one statement, and an odd one a transaction that is also counted.
    async fn write_and_read(cluster: &Cluster, number: i64) -> Result<Id> {
        const ENTER: &str = "INSERT INTO entries (number) VALUES ($1) RETURNING id";
        let shard = cluster.shard_for(Key(number / 2));
        let row = match number % 2 {
            0 => shard.query_one(ENTER, &[&number]).await?,
            _ => {
                let counted = shard.transaction(|tx| async move {
                    tx.execute("UPDATE totals SET odd_entries = odd_entries + 1", &[]).await?;
                    tx.query_one(ENTER, &[&number]).await
                });
                counted.await?
            }
        };
        let id: Id = row.get(0);
        cluster.shard_of(id).query_one("SELECT FROM entries WHERE id = $1", &[&id]).await?;
        Ok(id)
    }

    /// Waits until every shard has been written to several times over.
    fn goes_on(&self) {
        let count = || self.acknowledged.lock().unwrap().len();
        let goal = count() + 100;
        wait_until("the load has gone on", || count() >= goal);
    }
}

#[test]
fn under_load_a_rebalance_and_a_failover_lose_and_double_no_write() {
    let mut servers = harness::Cluster::start(2);
    let mut db = servers.connect();
    db.run("CALL shardid.create_shards(6, '{a}')");
    migrate(&mut db, "ledger", LEDGER);
    // Two applications, so that one's map is stale while the other writes to the new owner.
    let (clusters, load) =
        ([(); 2].map(|()| connect(&servers.coordinator)), Arc::new(Load::default()));
    let writers: Vec<_> = clusters.iter().chain(&clusters).map(|it| load.start(it)).collect();
    load.goes_on();

    db.run("CALL shardid.rebalance()");
    load.goes_on();
    assert_eq!(db.text("SELECT count(*) FROM shardid.shard_map WHERE server = 'b'"), "3");
    wait_until("both know of the moves", || {
        clusters.iter().all(|it| it.map().iter().filter(|(_, server)| server == "b").count() == 3)
    });
    servers.coordinator.stop();
    load.goes_on();
    let shown: Vec<_> = load.errors.lock().unwrap().iter().map(|(_, it)| it.to_string()).collect();
    assert!(shown.is_empty(), "the moves, or the coordinator's absence, showed: {shown:?}");
    servers.data[0].crash_and_recover();
    load.goes_on();
    servers.coordinator.resume();

    let (standby, mut primary) = (servers.data[1].standby("+0"), servers.data[1].connect());
    primary.run("ALTER SYSTEM SET synchronous_standby_names = '*'");
    primary.run("SELECT pg_reload_conf()");
    primary.wait_until("SELECT sync_state = 'sync' FROM pg_stat_replication");
    load.goes_on();
    servers.data[1].crash();
    standby.promote();
    servers
        .connect()
        .run(&format!("SELECT shardid.add_server('b', '127.0.0.1', {})", standby.port));
    load.goes_on();
    load.is_stopped.store(true, Relaxed);
    writers.into_iter().for_each(|writer| wait(writer).unwrap());

    let mut stored = HashMap::new();
    for (_, rows) in wait(clusters[0].query_all("SELECT number, id FROM entries", &[])).unwrap() {
        for row in rows {
            assert_eq!(
                stored.insert(row.get::<_, i64>(0), row.get::<_, Id>(1)),
                None,
                "a write is doubled"
            );
        }
    }
    for (number, error) in load.errors.lock().unwrap().iter() {
        assert!(matches!(error, Error::CommitUnknown(_)), "{error}");
        stored.remove(number);
    }
    assert!(stored == *load.acknowledged.lock().unwrap(), "a write is lost");
    let miscounted = "SELECT FROM totals WHERE odd_entries <> (SELECT count(*) FROM entries WHERE number % 2 = 1)";
    assert!(
        wait(clusters[1].query_all(miscounted, &[]))
            .unwrap()
            .iter()
            .all(|(_, rows)| rows.is_empty())
    );
}

#[test]
fn a_commit_that_may_have_succeeded_is_not_repeated_and_anything_before_it_is() {
    let server = Server::builder()
        .set("synchronous_standby_names = 'missing'\nsynchronous_commit = local")
        .start();
    let (mut db, cluster) = (with_photos(&server, "2"), connect(&server));
    let terminate = |db: &mut harness::Connection, waiting_for: &str| {
        db.wait_until(&format!(
            "SELECT bool_or(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity WHERE wait_event = '{waiting_for}'"
        ));
    };
    let run = |sql: &'static str| {
        let cluster = cluster.clone();
        RUNTIME.spawn(async move { cluster.shard(1).execute(sql, &[]).await })
    };

    let committing =
        run("INSERT INTO photos (caption) SELECT set_config('synchronous_commit', 'on', true)");
    terminate(&mut db, "SyncRep");
    let error = refusal(wait(committing).unwrap(), "may or may not have committed");
    assert!(matches!(error, Error::CommitUnknown(_)));

    for sql in [
        "INSERT INTO photos (caption) SELECT 'once' || pg_advisory_xact_lock(1)",
        "SELECT pg_advisory_xact_lock(1)",
    ] {
        db.run("SELECT pg_advisory_lock(1)");
        let waiting = run(sql);
        terminate(&mut db, "advisory");
        db.run("SELECT pg_advisory_unlock(1)");
        assert_eq!(wait(waiting).unwrap().unwrap(), 1);
    }
    assert_eq!(db.text("SELECT caption FROM shard_0001.photos ORDER BY id"), "on\nonce");

    // A refusal at the commit is no doubt.
    db.run("ALTER TABLE shard_0001.photos ADD UNIQUE (caption) DEFERRABLE INITIALLY DEFERRED");
    let refused = refusal(wait(cluster.shard(1).query(POST, &[&"once"])), "duplicate key");
    assert!(matches!(refused, Error::Database(_)));
}

/// Stops a process until this is dropped.
pub struct Frozen(Pid);

impl Frozen {
    pub fn new(pid: i32) -> Self {
        kill(Pid::from_raw(pid), Signal::SIGSTOP).unwrap();
        Self(Pid::from_raw(pid))
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        _ = kill(self.0, Signal::SIGCONT);
    }
}

#[test]
fn a_stale_or_wrong_map_gives_the_right_rows_or_an_error() {
    let mut servers = harness::Cluster::start(2);
    let mut db = with_photos(&servers.coordinator, "2, '{a}'");
    let impatient = ClusterOptions { retry_for: Duration::from_millis(100), ..Default::default() };

    // Once the shard has left, its table's name finds this one.
    servers.data[0]
        .connect()
        .run("CREATE TABLE public.photos AS SELECT 0::bigint AS id, 'a decoy' AS caption");
    let [reader, writer] = [(); 2].map(|()| connect(&servers.coordinator));
    let id = post(&writer, 1, "real");
    let captions = || {
        let rows = wait(reader.shard(1).query("SELECT caption FROM photos", &[])).unwrap();
        rows.iter().map(|row| row.get(0)).collect::<Vec<String>>()
    };
    assert_eq!(captions(), ["real"]);
    let mut source = servers.data[0].connect();
    source.run("ALTER SCHEMA shard_0001 RENAME TO away");
    refusal(wait(reader.shard(1).query("SELECT caption FROM photos", &[])), "shard_0001");
    source.run("ALTER SCHEMA away RENAME TO shard_0001");
    db.run("CALL shardid.move_shard(1, 'b')");
    assert_eq!(
        wait(writer.shard(1).execute("UPDATE photos SET caption = 'edited'", &[])).unwrap(),
        1
    );
    assert_eq!(captions(), ["edited"]);
    assert_eq!(source.text("SELECT caption FROM public.photos"), "a decoy");

    refusal(wait(Cluster::connect(&settings(&servers.data[0]))), "is data server \"a\"");
    let mut misled = impatient.clone();
    misled.servers.insert("b".into(), settings(&servers.data[0]));
    refusal(
        caption(&connect_with(&servers.coordinator, misled), id),
        "another database than server \"b\"",
    );

    // A query that hangs on a failed server goes to its successor.
    let standby = servers.data[1].standby("+0");
    let backend = wait(reader.shard(1).query_one("SELECT pg_backend_pid()", &[])).unwrap();
    let frozen = Frozen::new(backend.get(0));
    let (shared, sql) = (reader.clone(), "SELECT inet_server_port()");
    let mut hanging = Box::pin(async move { shared.shard(1).query_one(sql, &[]).await });
    assert!(
        wait(async { tokio::time::timeout(Duration::from_millis(20), &mut hanging).await })
            .is_err()
    );
    standby.promote();
    db.run(&format!("SELECT shardid.add_server('b', '127.0.0.1', {})", standby.port));
    wait(reader.reload()).unwrap();
    assert_eq!(wait(hanging).unwrap().get::<_, i32>(0), i32::from(standby.port));
    drop(frozen);

    servers.data[0].stop();
    let cluster = connect_with(&servers.coordinator, impatient);
    refusal(
        wait(cluster.query_all("TABLE photos", &[])),
        "shard 0 is unavailable: cannot connect to 127.0.0.1",
    );
    assert_eq!(caption(&cluster, id).unwrap(), "edited");
}
