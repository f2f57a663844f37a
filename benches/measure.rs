//! How every benchmark measures: contenders take turns, and the median of the rounds counts.

use std::time::Instant;

use shardid_harness::{Builder, Server};

/// A server on PostgreSQL's defaults, `fsync` included, but for JIT, which only adds noise here.
pub fn server() -> Builder {
    Server::builder().set("fsync = on").set("jit = off")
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
