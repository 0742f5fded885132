//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Property tests run the same cases every time, and leave no files.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

#[path = "../tests/product/reference_data.rs"]
mod reference_data;
pub(crate) use reference_data::reference_data;
