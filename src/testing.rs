//! What the unit tests share.

use std::path::Path;

use proptest::test_runner::{Config, RngSeed};

use crate::input::Input;

/// Property tests run the same cases every time, and leave no files.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

#[path = "../tests/product/reference_data.rs"]
mod reference_data;
pub(crate) use reference_data::reference_data;

/// Writes `bytes` to the file `name` in `folder`, and returns it as an input.
pub(crate) fn input(folder: &Path, name: &str, bytes: &[u8]) -> Input {
    let path = folder.join(name);
    std::fs::write(&path, bytes).unwrap();
    let info = crate::storage::stat(&path).unwrap();
    Input::new(name.into(), path, &info)
}
