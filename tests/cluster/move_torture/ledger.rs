//! Writers that insert, update, delete and take sequence values, and know what must have survived.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use postgres::{Client, Config, NoTls, SimpleQueryMessage};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use shardid_harness::{Cluster, Failure, Server};

pub const SHARDS: usize = 2;
const MOST_WRITES: usize = 2_000_000;
/// What a server says when it has turned a write away.
const REFUSALS: [&str; 6] = ["40001", "55000", "42P01", "3F000", "2200H", "42501"];

/// A row's caption, or `None` if it is gone.
type State = Option<String>;

#[derive(Default)]
pub struct Ledger {
    /// What each photo may be. One whose last write is in doubt has two states, and is left alone.
    photos: BTreeMap<i64, Vec<State>>,
    /// Each shard's sequence values, and whether a row has it.
    tickets: Vec<(usize, i64, bool)>,
    acknowledged: usize,
    in_doubt: usize,
}

pub struct Writer {
    /// A direct writer turns to the next server whenever one fails it.
    servers: Vec<Config>,
    is_routed: bool,
    client: Option<Client>,
    random: StdRng,
    ledger: Ledger,
    live: Vec<(usize, i64)>,
}

enum Outcome {
    Done(Vec<i64>),
    Refused,
    InDoubt,
}

impl Writer {
    pub fn through_router(coordinator: &Server, seed: u64) -> Self {
        Self { is_routed: true, ..Self::directly(std::slice::from_ref(coordinator), seed) }
    }

    pub fn directly(servers: &[Server], seed: u64) -> Self {
        Self {
            servers: servers.iter().map(|server| server.client_config()).collect(),
            is_routed: false,
            client: None,
            random: StdRng::seed_from_u64(seed),
            ledger: Ledger::default(),
            live: Vec::new(),
        }
    }

    pub fn write_until(mut self, is_over: &AtomicBool) -> Ledger {
        for turn in (0..MOST_WRITES).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            thread::sleep(Duration::from_millis(6));
            let shard = self.random.random_range(0..SHARDS);
            match self.random.random_range(0..8) {
                0..3 if !self.live.is_empty() => self.change(Some(turn.to_string())),
                3..5 if !self.live.is_empty() => self.change(None),
                5 if !self.is_routed => self.take_ticket(shard),
                _ => self.insert(shard),
            }
        }
        self.ledger
    }

    fn table(&self, shard: usize) -> String {
        if self.is_routed { "sharded.photos".into() } else { format!("shard_000{shard}.photos") }
    }

    fn insert(&mut self, shard: usize) {
        let table = self.table(shard);
        let photo =
            format!("INSERT INTO {table} VALUES (next_id_for({shard}), {shard}, '') RETURNING id");
        let sql = if self.is_routed {
            photo
        } else {
            format!(
                "WITH photo AS ({photo}) INSERT INTO shard_000{shard}.tickets (photo) TABLE photo RETURNING photo, number"
            )
        };
        if let Outcome::Done(values) = self.run(&sql) {
            let id = values[0];
            assert!(self.ledger.photos.insert(id, vec![Some("".into())]).is_none());
            self.ledger.tickets.extend(values.get(1).map(|number| (shard, *number, true)));
            self.live.push((shard, id));
        }
    }

    fn take_ticket(&mut self, shard: usize) {
        let sql = format!("SELECT nextval('shard_000{shard}.tickets_number_seq'), txid_current()");
        if let Outcome::Done(values) = self.run(&sql) {
            self.ledger.tickets.push((shard, values[0], false));
        }
    }

    fn change(&mut self, state: State) {
        let place = self.random.random_range(0..self.live.len());
        let (shard, id) = self.live[place];
        let verb = match &state {
            Some(caption) => format!("UPDATE {} SET caption = '{caption}'", self.table(shard)),
            None => format!("DELETE FROM {}", self.table(shard)),
        };
        let outcome = self.run(&format!("{verb} WHERE id = {id} RETURNING id"));
        let states = self.ledger.photos.get_mut(&id).unwrap();
        match outcome {
            Outcome::Refused => return,
            Outcome::Done(found) => {
                assert_eq!(found, [id], "a row has vanished");
                states.clear();
            }
            Outcome::InDoubt => {}
        }
        states.push(state);
        if !matches!(states[..], [Some(_)]) {
            self.live.swap_remove(place);
        }
    }

    fn run(&mut self, sql: &str) -> Outcome {
        self.client = self.client.take().or_else(|| {
            self.servers.rotate_left(1);
            self.servers[0].connect(NoTls).ok()
        });
        let Some(client) = &mut self.client else { return Outcome::Refused };
        match client.simple_query(sql).map_err(Failure::from) {
            Ok(messages) => {
                self.ledger.acknowledged += 1;
                Outcome::Done(messages.iter().flat_map(numbers).collect())
            }
            Err(failure) => {
                self.client = None;
                if REFUSALS.contains(&failure.sqlstate.as_str()) {
                    return Outcome::Refused;
                }
                self.ledger.in_doubt += 1;
                Outcome::InDoubt
            }
        }
    }
}

fn numbers(message: &SimpleQueryMessage) -> Vec<i64> {
    let SimpleQueryMessage::Row(row) = message else { return Vec::new() };
    (0..row.len()).map(|column| row.get(column).unwrap().parse().unwrap()).collect()
}

/// Checks the cluster against the ledgers, and counts the writes that were acknowledged and in doubt.
pub fn audit(ledgers: &[Ledger], cluster: &Cluster) -> (usize, usize) {
    let mut db = cluster.connect();
    let rows = db.rows("SELECT id, caption FROM sharded.photos");
    let photos: BTreeMap<i64, String> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
    for (id, states) in ledgers.iter().flat_map(|ledger| &ledger.photos) {
        assert!(states.contains(&photos.get(id).cloned()), "photo {id} is not one of {states:?}");
    }
    let mut owner =
        cluster.server(&db.text("SELECT DISTINCT server FROM shardid.shard_map")).connect();
    let stored: [BTreeSet<i64>; SHARDS] = std::array::from_fn(|shard| {
        owner
            .column(&format!("SELECT number::bigint FROM shard_000{shard}.tickets"))
            .into_iter()
            .collect()
    });
    let mut taken = BTreeSet::new();
    for (shard, number, has_row) in ledgers.iter().flat_map(|ledger| &ledger.tickets) {
        assert!(taken.insert((shard, number)), "shard {shard} gave ticket {number} twice");
        assert_eq!(stored[*shard].contains(number), *has_row, "ticket {number} of shard {shard}");
    }
    let sum = |count: fn(&Ledger) -> usize| ledgers.iter().map(count).sum();
    let (acknowledged, in_doubt) = (sum(|it| it.acknowledged), sum(|it| it.in_doubt));
    let unknown = photos.keys().filter(|id| ledgers.iter().all(|it| !it.photos.contains_key(id)));
    assert!(unknown.count() <= in_doubt, "a write that was refused has taken effect");
    assert!(acknowledged > 50, "the writers got too little done");
    (acknowledged, in_doubt)
}
