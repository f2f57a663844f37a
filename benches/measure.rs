//! How every benchmark measures: contenders take turns, and the median of the rounds counts.

pub mod inserts;

use std::time::Instant;

use shardid_harness::{Builder, Connection, Server};

/// A server on PostgreSQL's defaults, `fsync` included, but for JIT, which only adds noise here.
pub fn server() -> Builder {
    Server::builder().set("fsync = on").set("jit = off")
}

/// Runs the parts that `PARTS` names, or all of them.
pub fn run_parts(parts: &[(&str, &dyn Fn())]) {
    let chosen = std::env::var("PARTS").unwrap_or_default();
    let chosen: Vec<&str> = chosen.split_whitespace().collect();
    for name in &chosen {
        assert!(parts.iter().any(|part| part.0 == *name), "no part is named {name}");
    }
    for (name, measure) in parts {
        if chosen.is_empty() || chosen.contains(name) {
            measure();
        }
    }
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The value below which `fraction` of the samples lie.
pub fn percentile(samples: &[f64], fraction: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * fraction).round() as usize]
}

/// The median result of each contender. One round warms up, and each round starts one contender later.
pub fn interleaved<T>(
    rounds: usize,
    contenders: &[T],
    mut measure: impl FnMut(&T) -> f64,
) -> Vec<f64> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds {
        for turn in 0..contenders.len() {
            let index = (round + turn) % contenders.len();
            samples[index].push(measure(&contenders[index]));
        }
    }
    samples.iter().map(|samples| percentile(&samples[1..], 0.5)).collect()
}

/// Times each call over the rows of a table, beside `nextval` and the bare scan, and prints the
/// results. Returns the calls a second of each.
pub fn calls_over_table(db: &mut Connection, table: &str, calls: &[&str]) -> Vec<f64> {
    const ROUNDS: usize = 9;
    db.run("SET max_parallel_workers_per_gather = 0; CREATE SEQUENCE plain");
    db.run(&format!("VACUUM FREEZE {table}"));
    let rows: f64 = db.value(&format!("SELECT count(*)::float8 FROM {table}"));
    let baselines = ["nextval('plain')", "id"];
    let calls = [&baselines, calls].concat();
    let times = interleaved(ROUNDS, &calls, |call| {
        seconds(|| db.run(&format!("SELECT count({call}) FROM {table}")))
    });
    println!("SELECT count(f) over {rows} rows, the scan included; median of {ROUNDS} rounds");
    for (call, time) in calls.iter().zip(&times) {
        println!("{call:45} {:6.0} ns a row, {:.2} of nextval", time / rows * 1e9, time / times[0]);
    }
    times[baselines.len()..].iter().map(|time| rows / time).collect()
}

pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// Prints a figure beside its target, and whether it was met.
pub fn judge(what: &str, figure: f64, target: Target) {
    let (words, bound, met) = match target {
        Target::AtMost(bound) => ("at most", bound, figure <= bound),
        Target::AtLeast(bound) => ("at least", bound, figure >= bound),
    };
    println!(
        "  {what}: {figure:.2} (target: {words} {bound}) {}",
        if met { "met" } else { "MISSED" }
    );
}
