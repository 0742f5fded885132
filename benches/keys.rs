//! Benchmarks `Split::find` against a `HashMap`, on the lattice dataset whose folder is the
//! argument.
//!
//! Prints one JSON object. `scripts/bench_records.py` runs this benchmark.
#![allow(clippy::print_stdout, clippy::print_stderr)]

use std::collections::HashMap;
use std::time::Instant;

use shardc::reader::Dataset;

/// The two lookups alternate in many short rounds, because memory speed on a shared machine varies
/// from second to second.
const ROUNDS: usize = 101;
const LOOKUPS_PER_ROUND: usize = 20_000;

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let Some(folder) = std::env::args().nth(1).filter(|folder| !folder.starts_with('-')) else {
        return eprintln!("give the folder of a dataset of lattices");
    };
    let split = Dataset::open(&folder).unwrap().splits()[0].clone();
    let key = |row| split.key(row).unwrap().to_owned();
    let map: HashMap<String, usize> = (0..split.len()).map(|row| (key(row), row)).collect();

    let mut random = fastrand::Rng::with_seed(0);
    // Draw keys from a copy that neither side reads, so that drawing one warms neither's cache.
    let keys: Vec<_> = (0..split.len()).map(key).collect();
    let mut nanoseconds = |count: usize, find: &dyn Fn(&str) -> usize| {
        let rows: Vec<_> = (0..count).map(|_| random.usize(..keys.len())).collect();
        let wanted: Vec<_> = rows.iter().map(|&row| keys[row].clone()).collect();
        let start = Instant::now();
        let found: Vec<_> = wanted.iter().map(|key| find(key)).collect();
        let elapsed = start.elapsed();
        assert_eq!(found, rows);
        elapsed.as_secs_f64() * 1e9 / count as f64
    };
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    let mut opening = Vec::new();
    for _ in 0..ROUNDS {
        ours.push(nanoseconds(LOOKUPS_PER_ROUND, &|key| split.find(key).unwrap().unwrap()));
        theirs.push(nanoseconds(LOOKUPS_PER_ROUND, &|key| map[key]));
        let afresh = |key: &str| Dataset::open(&folder).unwrap().splits()[0].find(key).unwrap();
        opening.push(nanoseconds(1, &|key| afresh(key).unwrap()) / 1e3);
    }
    let [find, hash_map, open] = [ours, theirs, opening].map(median);
    println!(
        "{}",
        serde_json::json!({ "keys": keys.len(), "find": find, "hash_map": hash_map, "open": open })
    );
}
