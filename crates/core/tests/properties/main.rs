//! Properties of the core, in one binary so that they link once.

mod codes;
mod layouts;
mod leases;
mod rebalance;
mod scatter;
mod spent;
mod ticks;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
