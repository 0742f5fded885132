//! Benchmarks the reader against a flat `Vec`, and the cost of opening a dataset.
//!
//! Random rows come from the dataset at `SHARDC_BENCH_DATASET`, or else from a generated one.
#![allow(missing_docs)]

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use shardc::reader::{Dataset, Ids};
use shardc::{Build, Kind};

/// The number of rows that one iteration reads. Each iteration reads different rows, so that CPU
/// caches do not inflate the result.
const ROWS_PER_ITERATION: usize = 4096;

fn generate(folder: &Path, rows: usize) -> Dataset {
    let mut random = fastrand::Rng::with_seed(0);
    let mut text = String::new();
    for _ in 0..rows {
        for _ in 0..random.usize(1..12) {
            let limit = 1 << random.u32(1..19);
            text += &format!("{} ", random.u32(..limit));
        }
        text.push('\n');
    }
    let input = folder.join("text");
    std::fs::write(&input, text).unwrap();
    Build::new(Kind::Text, folder.join("out")).input(input).run().unwrap().dataset
}

fn sum(ids: &[i32]) -> i32 {
    ids.iter().fold(0, |sum, &id| sum.wrapping_add(id))
}

fn random_row(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let dataset = match std::env::var_os("SHARDC_BENCH_DATASET") {
        Some(path) => Dataset::open(path).unwrap(),
        None => generate(folder.path(), 4_000_000),
    };
    let split = &dataset.splits()[0];
    let mapped = |row| match split.ids(row).unwrap() {
        Ids::I32(ids) => ids,
        _ => panic!("this benchmark needs more than 65,536 words"),
    };
    let mut values = Vec::new();
    let mut offsets = vec![0];
    for row in 0..split.len() {
        values.extend_from_slice(mapped(row));
        offsets.push(values.len());
    }

    let mut group = criterion.benchmark_group("random_row");
    group.throughput(Throughput::Elements(ROWS_PER_ITERATION as u64));
    let mut random = fastrand::Rng::with_seed(1);
    let mut picks =
        || -> Vec<usize> { (0..ROWS_PER_ITERATION).map(|_| random.usize(..split.len())).collect() };
    let size = criterion::BatchSize::PerIteration;
    // Alternate in short rounds: memory speed on a shared machine varies from second to second.
    for round in 1..=41 {
        group.bench_function(BenchmarkId::new("flat_vec", round), |bencher| {
            let read = |&row: &usize| _ = black_box(sum(&values[offsets[row]..offsets[row + 1]]));
            bencher.iter_batched_ref(&mut picks, |rows| rows.iter().for_each(read), size);
        });
        group.bench_function(BenchmarkId::new("reader", round), |bencher| {
            let read = |&row: &usize| _ = black_box(sum(mapped(row)));
            bencher.iter_batched_ref(&mut picks, |rows| rows.iter().for_each(read), size);
        });
    }
}

fn open(criterion: &mut Criterion) {
    let datasets = [1000, 100_000, 4_000_000].map(|rows| {
        let folder = tempfile::tempdir().unwrap();
        (rows, generate(folder.path(), rows), folder)
    });
    let mut group = criterion.benchmark_group("open");
    for round in 1..=9 {
        for (rows, dataset, _) in &datasets {
            let open = || Dataset::open(dataset.path()).unwrap();
            let id = |what| BenchmarkId::new(format!("{what}_{rows}"), round);
            group.bench_function(id("alone"), |bencher| bencher.iter(open));
            group.bench_function(id("and_read_a_row"), |bencher| {
                bencher.iter(|| open().splits()[0].ids(rows - 1).unwrap().len());
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .sample_size(20)
        .nresamples(2000);
    targets = random_row, open
}
criterion_main!(benches);
