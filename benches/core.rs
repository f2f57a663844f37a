//! The arithmetic alone.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use shardid_core::id::{self, Shard};
use shardid_core::tick::Attempt;

fn arithmetic(criterion: &mut Criterion) {
    let scale = id::timescale(id::DEFAULT_EPOCH_MS);
    let attempt = Attempt { now: 1000, floor: 0, max_lead_ms: 1000, waited_for: None };
    criterion.bench_function("advance a tick", |bencher| {
        bencher.iter(|| scale.advance(black_box(1000 << 10), black_box(attempt)))
    });
    criterion.bench_function("pack an ID", |bencher| {
        bencher.iter(|| id::from_tick(black_box(1000 << 10), black_box(Shard::ZERO)))
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(std::time::Duration::from_millis(200)).measurement_time(std::time::Duration::from_secs(1));
    targets = arithmetic
}
criterion_main!(benches);
