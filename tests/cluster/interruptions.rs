//! Each server is stopped at each step of the move of a group of shards, under load.

use std::cell::Cell;
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use shardid_harness::{Cluster, Server};

use crate::load::Load;
use crate::{STEPS, assert_no_trace_of_a_move, drain_until, migrate, move_until, routed};

/// The trials put every row on one shard, which is rightly reported.
const FINDINGS: &str =
    "SELECT subject, problem, remedy FROM shardid.doctor() WHERE problem !~ 'skewed'";

const STEPS_BEFORE_THE_SWITCH: usize = 5;

struct Trial {
    cluster: Cluster,
    load: Load,
    last_ticket: Cell<i64>,
}

impl Trial {
    /// Shards 0 and 1 go back and forth between two data servers.
    fn start() -> Self {
        let cluster = Cluster::start(2);
        let mut db = routed(&cluster, 2, "a");
        db.run("INSERT INTO sharded.photos SELECT next_id_for(n), n FROM generate_series(1, 4) n");
        db.run(&migrate("tickets", "CREATE SEQUENCE tickets"));
        let load = Load::default().through_router(&cluster.coordinator, &[0, 1]);
        let load = load.directly(&cluster.data[0], 0).directly(&cluster.data[1], 0);
        Self { cluster, load, last_ticket: Cell::new(0) }
    }

    /// The shard's owner, and the other data server.
    fn ends(&self) -> [&'static str; 2] {
        let owner =
            self.cluster.connect().text("SELECT server FROM shardid.shard_map WHERE shard = 0");
        if owner == "a" { ["a", "b"] } else { ["b", "a"] }
    }

    fn accepting_writes(&self) -> Vec<&'static str> {
        let accepts = |name: &&str| {
            let db = self.cluster.server(name).try_connect_as("postgres", "postgres");
            let Ok(mut db) = db else { return false };
            let [first, second] = [0, 1].map(|n| {
                let id = format!("make_id(shardid.epoch(), {n}, 0)");
                let insert = format!("BEGIN; INSERT INTO shard_000{n}.photos VALUES ({id}, {n})");
                let is_accepted = db.client.batch_execute(&insert).is_ok();
                db.run("ROLLBACK");
                is_accepted
            });
            assert_eq!(first, second, "the group has come apart on {name}");
            if let Ok(row) = db.client.query_one("SELECT nextval('shard_0001.tickets')", &[]) {
                assert!(row.get::<_, i64>(0) > self.last_ticket.replace(row.get(0)));
            } else {
                assert!(!first, "{name} takes writes, and its sequence is stopped");
            }
            first
        };
        ["a", "b"].into_iter().filter(accepts).collect()
    }

    fn assert_settled_on(&self, owner: &str) {
        assert_eq!(self.accepting_writes(), [owner]);
        assert_no_trace_of_a_move(&self.cluster);
        self.cluster.connect().run("INSERT INTO sharded.photos VALUES (next_id_for(0), 0)");
    }

    fn finish(self) {
        let mut db = self.cluster.connect();
        self.load.audit(&mut db);
        assert_eq!(db.text(FINDINGS), "");
    }
}

fn resume(target: &str) -> String {
    format!("CALL shardid.move_shard(0, '{target}')")
}

fn stop_at_each_step(victim_of: fn([&'static str; 2]) -> &'static str) {
    let mut trial = Trial::start();
    for (index, step) in STEPS.iter().enumerate() {
        // The step is done but unrecorded, or not begun. The move is then resumed, or aborted.
        for (is_done, aborts) in [(true, true), (true, false), (false, index % 2 == 0)] {
            println!("at {step}, done: {is_done}, aborting: {aborts}");
            let ends @ [source, target] = trial.ends();
            let victim = victim_of(ends);
            trial.cluster.connect().run(&drain_until(source, step, is_done));
            trial.cluster.server_mut(victim).crash();
            assert!(trial.accepting_writes().len() <= 1);
            if victim != "local" {
                assert!(trial.cluster.connect().client.batch_execute(&resume(target)).is_err());
            }
            let can_abort = index < STEPS_BEFORE_THE_SWITCH;
            if aborts && can_abort && victim == target {
                trial
                    .cluster
                    .connect()
                    .fails("CALL shardid.abort_move(0)", "08001")
                    .mentions("back in service");
                assert_eq!(trial.accepting_writes(), [source]);
                let slots = "SELECT count(*) FROM pg_replication_slots";
                assert_eq!(trial.cluster.server(source).connect().text(slots), "0");
            }
            trial.cluster.server_mut(victim).resume();
            assert!(trial.accepting_writes().len() <= 1);

            let mut db = trial.cluster.connect();
            if aborts && can_abort {
                db.run("CALL shardid.abort_move(0)");
                trial.assert_settled_on(source);
                let copy = "SELECT to_regnamespace('shard_0000')";
                assert_eq!(trial.cluster.server(target).connect().text(copy), "");
                continue;
            }
            if aborts {
                db.fails("CALL shardid.abort_move(0)", "55000").mentions("already owns it");
            }
            db.run(&resume(target));
            trial.assert_settled_on(target);
        }
    }
    trial.finish();
}

#[test]
fn the_coordinator_stops_at_each_step() {
    stop_at_each_step(|_| "local");
}

#[test]
fn the_source_stops_at_each_step() {
    stop_at_each_step(|[source, _]| source);
}

#[test]
fn the_target_stops_at_each_step() {
    stop_at_each_step(|[_, target]| target);
}

#[test]
fn servers_stop_in_the_middle_of_steps() {
    let (mut trial, mut random) = (Trial::start(), StdRng::seed_from_u64(5));
    for round in 0..3 * STEPS.len() {
        let [source, target] = trial.ends();
        let (victim, step) = (["local", source, target][round % 3], STEPS[round / 3]);
        let mut db = trial.cluster.connect();
        db.run(&drain_until(source, step, false));
        let driver = thread::spawn(move || db.client.batch_execute(&resume(target)).is_ok());
        thread::sleep(Duration::from_millis(random.random_range(20..150)));
        trial.cluster.server_mut(victim).crash();
        driver.join().unwrap();
        trial.cluster.server_mut(victim).resume();
        assert!(trial.accepting_writes().len() <= 1);

        let mut db = trial.cluster.connect();
        let is_early = "SELECT count(*) > 0 FROM shardid.moves WHERE step IN ('preparing', 'copying', 'building', 'verifying', 'switching')";
        if random.random() && db.value(is_early) {
            db.run("CALL shardid.abort_move(0)");
            trial.assert_settled_on(source);
        } else {
            db.run(&resume(target));
            trial.assert_settled_on(target);
        }
    }
    trial.finish();
}

#[test]
fn a_lost_server_can_be_removed() {
    let mut cluster = Cluster::start(2);
    let mut db = routed(&cluster, 1, "a");
    db.run("INSERT INTO sharded.photos VALUES (next_id_for(0), 0)");
    db.run(&move_until(0, "b", "switching", true));
    cluster.server_mut("b").crash();
    db.fails("SELECT shardid.remove_server('b')", "55000").mentions("abort_move");
    db.fails("CALL shardid.abort_move(0)", "08001").mentions("remove_server");
    db.run("SELECT shardid.remove_server('b')");

    db.run(&move_until(0, "local", "opening", false));
    cluster.server_mut("a").crash();
    db.fails("CALL shardid.move_shard(0, 'local')", "08001");
    assert_eq!(
        db.text("SELECT count(*) FROM sharded.photos"),
        "1",
        "the new owner serves without the old"
    );
    db.run("SELECT shardid.remove_server('a')");
    assert_eq!(db.text("SELECT step FROM shardid.moves ORDER BY id"), "aborted\ndone");
    assert_eq!(db.text(FINDINGS), "");
    cluster.data.clear();
    assert_no_trace_of_a_move(&cluster);
}

#[test]
fn a_move_that_loses_its_slot_starts_again() {
    let mut trial = Trial::start();
    trial.cluster.connect().run(&drain_until("a", "switching", false));
    trial.cluster.server_mut("b").crash();
    let mut a = trial.cluster.server("a").connect();
    a.wait_until("SELECT NOT bool_or(active) FROM pg_replication_slots");
    a.run("ALTER SYSTEM SET max_slot_wal_keep_size = 0");
    a.run("SELECT pg_reload_conf()");
    a.wait_until("DO 'BEGIN PERFORM pg_switch_wal(); END'; CHECKPOINT; SELECT wal_status = 'lost' FROM pg_replication_slots");
    a.run("ALTER SYSTEM RESET max_slot_wal_keep_size");
    a.run("SELECT pg_reload_conf()");
    trial.cluster.server_mut("b").resume();
    trial.cluster.connect().run(&resume("b"));
    trial.assert_settled_on("b");
    trial.finish();
}

#[test]
fn a_target_that_fails_over_to_a_lagging_standby_is_verified_again() {
    let mut cluster = Cluster::start(1);
    let mut db = routed(&cluster, 1, "local");
    db.run(&move_until(0, "a", "switching", false));
    // The standby must not compete for the slot.
    let enable = |server: &Server, is_enabled: bool| {
        let mut db = server.connect();
        let name = db.text("SELECT subname FROM pg_subscription");
        db.run(&format!(
            "ALTER SUBSCRIPTION {name} {}",
            if is_enabled { "ENABLE" } else { "DISABLE" }
        ));
    };
    enable(&cluster.data[0], false);
    let standby = cluster.data[0].standby("+0");
    standby.promote();
    enable(&cluster.data[0], true);
    db.run("INSERT INTO shard_0000.photos (user_id) VALUES (0)");
    cluster.data[0].connect().wait_until("SELECT count(*) = 1 FROM shard_0000.photos");
    cluster.data[0] = standby;
    // As the old target's next report would have.
    db.wait_until("SELECT NOT active FROM pg_replication_slots");
    db.run("SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM pg_replication_slots");
    cluster.add(0);
    enable(&cluster.data[0], true);
    db.fails(&resume("a"), "55000").mentions("differs");
}

#[test]
fn a_coordinator_that_forgets_a_switch_does_not_undo_it() {
    let mut cluster = Cluster::start(2);
    routed(&cluster, 1, "a").run(&move_until(0, "b", "switching", false));
    let standby = cluster.coordinator.standby("+0");
    standby.promote();
    cluster.connect().run(&move_until(0, "b", "cleaning", false));
    cluster.connect().run("INSERT INTO sharded.photos VALUES (next_id_for(0), 0)");
    cluster.coordinator = standby;

    let mut db = cluster.connect();
    db.fails("CALL shardid.abort_move(0)", "55000").mentions("already owns it");
    db.fails("DELETE FROM sharded.photos", "40001");
    db.run(&resume("b"));
    assert_eq!(db.text("SELECT count(*) FROM sharded.photos"), "1");
    assert_no_trace_of_a_move(&cluster);
}

#[test]
fn a_target_that_forgets_finishing_a_table_copies_it_again() {
    let mut trial = Trial::start();
    trial.cluster.connect().run(&drain_until("a", "verifying", false));
    let forget = "UPDATE pg_subscription_rel SET srsubstate = 'f' WHERE srrelid = 'shard_0000.photos'::regclass";
    trial.cluster.server("b").connect().run(forget);
    trial.cluster.server_mut("b").crash_and_recover();
    trial.cluster.connect().run(&resume("b"));
    trial.assert_settled_on("b");
    trial.finish();
}
