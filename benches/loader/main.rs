//! Benchmarks views and the loader on one thread. `scripts/bench.py` compares the results with
//! Python baselines.
//!
//! ```text
//! cargo bench --bench loader -- epoch DATASET VIEW none|full|block
//! cargo bench --bench loader -- embedded DATASET
//! cargo bench --bench loader -- flat DATASET
//! cargo bench --bench loader -- cold DATASET
//! ```
//!
//! Each prints one JSON object. Criterion is not used: a whole epoch is timed once, and a cold read
//! cannot be repeated.

mod flat;

use std::error::Error;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, Write};
use std::time::Instant;

use serde_json::{Value, json};
use shardc::reader::view::{Embedded, Packed, Padded, Spec};
use shardc::reader::{Batch, Dataset, Loader, Shuffle};

use flat::{Flat, Tensors};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const BATCH: usize = 256;
const MAX_LEN: usize = 64;
const EMBEDDED_BATCH: usize = 128;
const PACKED_BATCH: usize = 32;
const PACKED_LENGTH: usize = 512;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|a| a != "--bench").collect();
    let result = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["epoch", dataset, view, shuffle] => {
            epoch(dataset, view.parse()?, serde_json::from_value(json!(shuffle))?)?
        }
        ["embedded", dataset] => embedded(dataset)?,
        ["flat", dataset] => compare_with_flat(dataset)?,
        ["cold", dataset] => cold(dataset)?,
        _ => json!("this benchmark needs a corpus: run scripts/bench.py"),
    };
    Ok(writeln!(io::stdout(), "{result}")?)
}

/// Returns the process's private memory, which excludes mapped files.
fn anonymous_kb() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find(|line| line.starts_with("RssAnon:"));
    Ok(line.and_then(|line| line.split_whitespace().nth(1)).ok_or("no RssAnon")?.parse()?)
}

/// Times a whole epoch, including opening the dataset.
fn epoch(path: &str, spec: Spec, shuffle: Shuffle) -> Result<Value> {
    let at_start = anonymous_kb()?;
    let start = Instant::now();
    let view = Dataset::open(path)?.split("train")?.view(spec)?;
    let with_view = anonymous_kb()?;
    let loader = Loader::builder(view.clone(), BATCH).shuffle(shuffle).build()?;
    let mut batch = Batch::new();
    let mut rows = 0;
    for step in 0..loader.len() {
        loader.fill(step, &mut batch)?;
        rows += black_box(&batch).len();
    }
    Ok(json!({
        "seconds": start.elapsed().as_secs_f64(),
        "examples": view.len(),
        "rows": rows,
        "view_kb": with_view - at_start,
        "loader_kb": anonymous_kb()?.saturating_sub(with_view),
    }))
}

/// Times a shuffled epoch of OpenNLP's batches. A second, untimed epoch sums their values.
fn embedded(path: &str) -> Result<Value> {
    let start = Instant::now();
    let view = Dataset::open(path)?.split("train")?.view(Embedded::new())?;
    let loader = Loader::builder(view.clone(), EMBEDDED_BATCH).build()?;
    let mut batch = Batch::new();
    for step in 0..loader.len() {
        loader.fill(step, black_box(&mut batch))?;
    }
    let seconds = start.elapsed().as_secs_f64();
    let mut sum = 0.0;
    for step in 0..loader.len() {
        loader.fill(step, &mut batch)?;
        sum += batch.values::<f32>("features")?.iter().map(|&x| f64::from(x)).sum::<f64>();
    }
    Ok(json!({ "seconds": seconds, "rows": view.len(), "sum": sum }))
}

/// Times shuffled batches from the loader and from flat vectors, in nanoseconds per example.
fn compare_with_flat(path: &str) -> Result<Value> {
    let data = Dataset::open(path)?;
    let train = data.split("train")?;
    let flat = Flat::new(&data)?;
    let padded = Loader::builder(train.view(Padded::new().max_len(MAX_LEN))?, BATCH).build()?;
    let packed = Loader::builder(train.view(Packed::new(PACKED_LENGTH))?, PACKED_BATCH).build()?;
    Ok(json!({
        "padded": time_against(&padded, |rows, out| flat.padded(rows, MAX_LEN, out))?,
        "packed": time_against(&packed, |windows, out| flat.packed(windows, PACKED_LENGTH, out))?,
    }))
}

/// Times `loader` against the baseline `peer`, after checking that both give the same values. The
/// baseline is not charged for shuffling. The two alternate in short rounds on different steps,
/// because memory speed varies from second to second.
fn time_against(loader: &Loader, peer: impl Fn(&[usize], &mut Tensors)) -> Result<Value> {
    let mut batch = Batch::new();
    let mut tensors = Tensors::default();
    let mut steps = Vec::new();
    for step in 0..loader.len() {
        loader.fill(step, &mut batch)?;
        let index = batch.values::<i64>("index")?;
        steps.push(index.iter().map(|&example| example as usize).collect::<Vec<_>>());
        peer(&steps[step], &mut tensors);
        assert!(tensors.equal(&batch), "step {step} differs");
    }
    let turn = (steps.len() / 16).max(1);
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..202 {
        let round_steps = (round * turn..(round + 1) * turn).map(|step| step % steps.len());
        let examples = round_steps.clone().map(|step| steps[step].len()).sum::<usize>();
        let start = Instant::now();
        for step in round_steps {
            match round % 2 {
                0 => loader.fill(step, black_box(&mut batch))?,
                _ => peer(&steps[step], black_box(&mut tensors)),
            }
        }
        times[round % 2].push(start.elapsed().as_secs_f64() * 1e9 / examples as f64);
    }
    let [loader, flat] = times.map(median);
    Ok(json!({ "loader": loader, "flat": flat }))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Times the first shuffled rows after evicting the shards from the page cache, in microseconds per
/// row.
fn cold(path: &str) -> Result<Value> {
    const STEPS: usize = 4;
    let evicted = || -> Result<Dataset> {
        for shard in fs::read_dir(format!("{path}/train"))? {
            rustix::fs::fadvise(File::open(shard?.path())?, 0, None, rustix::fs::Advice::DontNeed)?;
        }
        Ok(Dataset::open(path)?)
    };
    let per_row = |start: Instant| start.elapsed().as_secs_f64() * 1e6 / (STEPS * BATCH) as f64;
    let mut batch = Batch::new();
    let mut times = [Vec::new(), Vec::new()];
    for seed in 0..5 {
        let view = evicted()?.split("train")?.view(Padded::new().max_len(MAX_LEN))?;
        let loader = Loader::builder(view, BATCH).seed(seed).build()?;
        let mut rows = Vec::new();
        let start = Instant::now();
        for step in 0..STEPS {
            loader.fill(step, &mut batch)?;
            rows.extend_from_slice(batch.values::<i64>("index")?);
        }
        times[0].push(per_row(start));
        // Pages that are mapped cannot be evicted.
        drop(loader);
        let data = evicted()?;
        let start = Instant::now();
        for row in rows {
            black_box(data.split("train")?.ids(row as usize)?.to_vec());
        }
        times[1].push(per_row(start));
    }
    let [loader, row_by_row] = times.map(median);
    Ok(json!({ "loader": loader, "row_by_row": row_by_row }))
}
