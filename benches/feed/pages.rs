//! The cost of a page, as a client with prepared statements sees it.

use postgres::Statement;
use shardid_benches::{Target, interleaved, judge, percentile, seconds};
use shardid_harness::Connection;

use crate::graph::READERS;

const ROUNDS: usize = 6;

const JOIN: &str = "
    SELECT posts.* FROM follows JOIN posts ON author = followee
    WHERE follower = $1 AND id < $2 ORDER BY id DESC LIMIT 20";
/// The best that one unsharded table can do: it finds the IDs in the index alone.
const TUNED_JOIN: &str = "
    SELECT * FROM posts WHERE id IN (
        SELECT id FROM follows, LATERAL (SELECT id FROM posts WHERE author = followee AND id < $2 ORDER BY id DESC LIMIT 20) AS newest
        WHERE follower = $1 ORDER BY id DESC LIMIT 20)
    ORDER BY id DESC";
const TIMELINE: &str = "SELECT * FROM feed.timeline($1, $2)";
const RANKED: &str = "SELECT * FROM feed.ranked($1, $2)";

/// Where each reader's page starts.
enum Starts {
    Before(Vec<i64>),
    After(Vec<Option<String>>),
}

struct Contender {
    name: &'static str,
    statement: Statement,
    starts: Starts,
}

impl Contender {
    fn new(db: &mut Connection, name: &'static str, sql: &str, starts: Starts) -> Self {
        Self { name, statement: db.client.prepare(sql).expect("valid SQL"), starts }
    }

    /// The post IDs of each reader's page, and the milliseconds that it took.
    fn read(&self, db: &mut Connection) -> (Vec<Vec<i64>>, Vec<f64>) {
        let read_one = |(index, reader): (usize, i64)| {
            let mut rows = Vec::new();
            let time = seconds(|| {
                rows = match &self.starts {
                    Starts::Before(ids) => {
                        db.client.query(&self.statement, &[&reader, &ids[index]])
                    }
                    Starts::After(cursors) => {
                        db.client.query(&self.statement, &[&reader, &cursors[index]])
                    }
                }
                .expect("a page");
            });
            assert_eq!(rows.len(), 20, "{}", self.name);
            (rows.iter().map(|row| row.get::<_, i64>(0)).collect(), time * 1000.0)
        };
        READERS.enumerate().map(read_one).unzip()
    }
}

fn start_of_timeline_page(db: &mut Connection, page: usize) -> Starts {
    let skipped = (page - 1) * 20;
    let skip = |reader| {
        (0..skipped).step_by(200).fold(i64::MAX, |before, done| {
            let size = (skipped - done).min(200);
            db.value(&format!("SELECT min(post_id) FROM feed.timeline({reader}, {before}, {size})"))
        })
    };
    Starts::Before(READERS.map(skip).collect())
}

/// Each reader's first page ever, which builds the inbox.
pub fn first_reads(db: &mut Connection) {
    let starts = start_of_timeline_page(db, 1);
    let first = Contender::new(db, "timeline, building the inbox", TIMELINE, starts);
    report(first.name, &first.read(db).1);
    db.run("CALL feed.fan_out()");
}

/// Prints the median and the 99th percentile, and returns the latter.
fn report(name: &str, times: &[f64]) -> f64 {
    let (median, tail) = (percentile(times, 0.5), percentile(times, 0.99));
    println!("  {name:36} median {median:6.3} ms, 99th percentile {tail:6.3} ms");
    tail
}

pub fn measure(db: &mut Connection, with_joins: bool) {
    let second_ranked = READERS
        .map(|reader| db.value(&format!("SELECT cursor FROM feed.ranked({reader}) OFFSET 19")));
    let second_ranked = Starts::After(second_ranked.collect());
    let mut plans = vec![
        ("timeline, page 1", TIMELINE, start_of_timeline_page(db, 1)),
        ("timeline, page 40", TIMELINE, start_of_timeline_page(db, 40)),
        ("timeline, page 60 (past the inbox)", TIMELINE, start_of_timeline_page(db, 60)),
        ("ranked, page 1", RANKED, Starts::After(READERS.map(|_| None).collect())),
        ("ranked, page 2", RANKED, second_ranked),
    ];
    if with_joins {
        plans.push(("plain join", JOIN, start_of_timeline_page(db, 1)));
        plans.push(("tuned join", TUNED_JOIN, start_of_timeline_page(db, 1)));
    }
    let contenders: Vec<Contender> = plans
        .into_iter()
        .map(|(name, sql, starts)| Contender::new(db, name, sql, starts))
        .collect();
    for join in &contenders[5..] {
        assert_eq!(join.read(db).0, contenders[0].read(db).0, "{}", join.name);
    }

    let mut samples = vec![Vec::new(); contenders.len()];
    let medians = interleaved(ROUNDS, &Vec::from_iter(0..contenders.len()), |index| {
        let times = contenders[*index].read(db).1;
        samples[*index].extend(&times);
        percentile(&times, 0.5)
    });
    let tails: Vec<f64> =
        contenders.iter().zip(&samples).map(|(it, times)| report(it.name, times)).collect();
    if with_joins {
        judge("plain join / timeline", medians[5] / medians[0], Target::AtLeast(5.0));
        println!("  tuned join / timeline: {:.2}", medians[6] / medians[0]);
    }
    judge("page 40 / page 1", medians[1] / medians[0], Target::AtMost(2.0));
    judge("worst 99th percentile, ms", percentile(&tails[..5], 1.0), Target::AtMost(200.0));
}

/// The same graph on few shards and on many.
pub fn compare(few: &mut Connection, many: &mut Connection) {
    let mut sides = [few, many].map(|db| {
        let starts = start_of_timeline_page(db, 1);
        (Contender::new(db, "timeline, page 1", TIMELINE, starts), db, Vec::new())
    });
    let medians = interleaved(ROUNDS, &[0, 1], |side| {
        let (page, db, samples) = &mut sides[*side];
        let times = page.read(db).1;
        samples.extend(&times);
        percentile(&times, 0.5)
    });
    let [_, (page, db, samples)] = sides;
    report(page.name, &samples);
    judge("over the same with 16 shards", medians[1] / medians[0], Target::AtMost(1.5));
    let starts = Starts::After(READERS.map(|_| None).collect());
    let ranked = Contender::new(db, "ranked, page 1", RANKED, starts);
    report(ranked.name, &ranked.read(db).1);
}
