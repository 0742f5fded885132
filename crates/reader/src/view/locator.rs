//! Maps example numbers to rows, for views in which a row yields any number of examples.

use std::fmt;

use super::FillRequest;
use crate::Error;
use crate::Result;
use crate::Split;
use crate::batch::{ExampleRun, Scratch, reserve};
use crate::mapping::PrefetchMode;

/// The maximum size of the index. With more examples, only every second, fourth, ... is sampled.
/// This bounds memory and keeps the samples in the CPU cache.
const MAX_SAMPLES: usize = 1 << 20;

/// How a view derives examples from a row.
pub(super) trait ExampleRule {
    /// Returns the number of examples in a row of `len` ids.
    fn example_count(&self, len: usize) -> usize;

    /// Returns how many ids an example reads before its own position in the row, and how many
    /// after.
    fn context_size(&self) -> (usize, usize);
}

/// A sparse index from example numbers to rows.
pub(super) struct Locator {
    /// Entry `i` locates example `i << shift`: its row in the high bits, and its index within that
    /// row in the low `skip_bits` bits.
    samples: Vec<usize>,
    shift: u32,
    skip_bits: u32,
    pub examples: usize,
    /// The number of rows that yield no example.
    pub rows_left_out: usize,
}

impl Locator {
    pub fn new(split: &Split, rule: &impl ExampleRule) -> Result<Self> {
        let mut samples = Vec::new();
        let mut shift = 0;
        let mut examples = 0;
        let mut rows_left_out = 0;
        let skip_bits = split.len().max(1).leading_zeros();
        let mut longest = 0;
        split.scan(0, |row, len| {
            let first = examples;
            longest = longest.max(rule.example_count(len));
            examples += rule.example_count(len);
            rows_left_out += usize::from(examples == first);
            while samples.len() << shift < examples {
                if samples.len() == MAX_SAMPLES {
                    (0..MAX_SAMPLES / 2).for_each(|i| samples[i] = samples[2 * i]);
                    samples.truncate(MAX_SAMPLES / 2);
                    shift += 1;
                }
                samples.push(row << skip_bits | ((samples.len() << shift) - first));
            }
            true
        })?;
        if longest >> skip_bits > 0 {
            let message = "the split has billions of rows and one very long row, which is too \
                 much to index. Shorten that row, or select fewer rows";
            return Err(Error::request(message));
        }
        Ok(Self { samples, shift, skip_bits, examples, rows_left_out })
    }

    /// Finds the rows of the requested examples and prefetches their ids. The result is left in
    /// `scratch.example_runs`, in request order.
    ///
    /// Each step runs for the whole batch before the next starts, so that its cache misses overlap.
    pub fn locate(
        &self,
        rule: &impl ExampleRule,
        FillRequest { split, examples, prefetch, .. }: FillRequest,
        Scratch { starts, example_runs, .. }: &mut Scratch,
    ) -> Result<()> {
        starts.clear();
        reserve(starts, examples.len())?;
        for run in examples.chunk_by(|a, b| a + 1 == *b) {
            PrefetchMode::Cache.prefetch_at(&self.samples, run[0] >> self.shift, 2);
            starts.push(ExampleRun { example: run[0], count: run.len(), row: 0, skip: 0 });
        }
        for start in starts.iter_mut() {
            let rows = self.move_to_sample(start);
            split.run(start.row)?.prefetch_offsets(rows, prefetch);
        }
        example_runs.clear();
        reserve(example_runs, examples.len())?;
        let (before, after) = rule.context_size();
        for &start in starts.iter() {
            let ExampleRun { row, skip, .. } = split_by_row(split, rule, start, example_runs)?;
            split.prefetch_ids(
                row,
                skip.saturating_sub(before)..after.saturating_add(skip + 1),
                prefetch,
            )?;
        }
        Ok(())
    }

    /// Points `start` at the row of the nearest sample at or before it, with the number of examples
    /// to skip from there. Returns the number of rows that may contain the example.
    #[inline(always)]
    fn move_to_sample(&self, start: &mut ExampleRun) -> usize {
        let number = start.example >> self.shift;
        let bits = self.skip_bits;
        let sample = self.samples[number];
        start.row = sample >> bits;
        start.skip = sample - (start.row << bits) + start.example - (number << self.shift);
        self.samples.get(number + 1).map_or(0, |next| (next >> bits) - start.row) + 1
    }
}

/// Returns the number of examples before each of `rows`, which must be sorted.
pub(super) fn examples_before(
    split: &Split,
    rule: &impl ExampleRule,
    rows: &[usize],
) -> Result<Vec<usize>> {
    let mut counts = Vec::new();
    let mut examples = 0;
    split.scan(0, |row, len| {
        if rows.get(counts.len()) == Some(&row) {
            counts.push(examples);
        }
        examples += rule.example_count(len);
        true
    })?;
    counts.resize(rows.len(), examples);
    Ok(counts)
}

/// Splits `run` at row boundaries, appends the parts to `example_runs`, and returns the first.
#[inline(always)]
fn split_by_row(
    split: &Split,
    rule: &impl ExampleRule,
    run: ExampleRun,
    example_runs: &mut Vec<ExampleRun>,
) -> Result<ExampleRun> {
    let ExampleRun { mut example, count, row, mut skip } = run;
    let end = example + count;
    let first = example_runs.len();
    split.scan_unchecked(row, |row, len| {
        let in_row = rule.example_count(len);
        if skip >= in_row {
            skip -= in_row;
            return true;
        }
        let count = (in_row - skip).min(end - example);
        example_runs.push(ExampleRun { example, count, row, skip });
        (example, skip) = (example + count, 0);
        example < end
    })?;
    if example < end { Err(split.damage_error(row)) } else { Ok(example_runs[first]) }
}

impl fmt::Debug for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Locator").field("examples", &self.examples).finish_non_exhaustive()
    }
}
