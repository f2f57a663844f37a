//! Properties of layouts, codes, scattered keys and leases.

mod code;
mod layout;
mod lease;
mod scatter;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
