//! Maps example numbers to rows, for views in which a row yields any number of examples.

use std::fmt;

use super::Request;
use crate::batch::{Piece, Scratch, reserve};
use crate::mapping::Ahead;
use crate::{Error, Result, Split};

/// The maximum size of the index. With more examples, only every second, fourth, ... is sampled.
/// This bounds memory and keeps the samples in the CPU cache.
const MAX_SAMPLES: usize = 1 << 20;

/// How a view derives examples from a row.
pub(super) trait Rule {
    /// Returns the number of examples in a row of `len` ids.
    fn examples(&self, len: usize) -> usize;

    /// Returns how many ids an example reads before its own position in the row, and how many
    /// after.
    fn margins(&self) -> (usize, usize);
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
    pub barren: usize,
}

impl Locator {
    pub fn new(split: &Split, rule: &impl Rule) -> Result<Self> {
        let (mut samples, mut shift, mut examples, mut barren) = (Vec::new(), 0, 0, 0);
        let (skip_bits, mut longest) = (split.len().max(1).leading_zeros(), 0);
        split.scan(0, |row, len| {
            let first = examples;
            longest = longest.max(rule.examples(len));
            examples += rule.examples(len);
            barren += usize::from(examples == first);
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
            let message =
                "the split has billions of rows, and a very long one. Cut that row, or the split";
            return Err(Error::request(message));
        }
        Ok(Self { samples, shift, skip_bits, examples, barren })
    }

    /// Finds the rows of the requested examples and prefetches their ids. The result is left in
    /// `scratch.example_runs`, in request order.
    ///
    /// Each step runs for the whole batch before the next starts, so that its cache misses overlap.
    pub fn locate(
        &self,
        split: &Split,
        rule: &impl Rule,
        Request { examples, ahead, .. }: Request,
        Scratch { starts, pieces, .. }: &mut Scratch,
    ) -> Result<()> {
        starts.clear();
        reserve(starts, examples.len())?;
        for run in examples.chunk_by(|a, b| a + 1 == *b) {
            Ahead::Cache.ask_at(&self.samples, run[0] >> self.shift, 2);
            starts.push(Piece { example: run[0], count: run.len(), row: 0, skip: 0 });
        }
        for start in starts.iter_mut() {
            let rows = self.move_to_sample(start);
            split.run(start.row)?.ask_offsets(rows, ahead);
        }
        pieces.clear();
        reserve(pieces, examples.len())?;
        let (before, after) = rule.margins();
        for &start in starts.iter() {
            let Piece { row, skip, .. } = cut(split, rule, start, pieces)?;
            split.ask_ids(
                row,
                skip.saturating_sub(before)..after.saturating_add(skip + 1),
                ahead,
            )?;
        }
        Ok(())
    }

    /// Points `start` at the row of the nearest sample at or before it, with the number of examples
    /// to skip from there. Returns the number of rows that may contain the example.
    #[inline(always)]
    fn move_to_sample(&self, start: &mut Piece) -> usize {
        let (number, bits) = (start.example >> self.shift, self.skip_bits);
        let sample = self.samples[number];
        start.row = sample >> bits;
        start.skip = sample - (start.row << bits) + start.example - (number << self.shift);
        self.samples.get(number + 1).map_or(0, |next| (next >> bits) - start.row) + 1
    }
}

/// Splits `run` at row boundaries, appends the parts to `example_runs`, and returns the first.
#[inline(always)]
fn cut(split: &Split, rule: &impl Rule, run: Piece, pieces: &mut Vec<Piece>) -> Result<Piece> {
    let Piece { mut example, count, row, mut skip } = run;
    let (end, first) = (example + count, pieces.len());
    split.scan_again(row, |row, len| {
        let own = rule.examples(len);
        if skip >= own {
            skip -= own;
            return true;
        }
        let count = (own - skip).min(end - example);
        pieces.push(Piece { example, count, row, skip });
        (example, skip) = (example + count, 0);
        example < end
    })?;
    if example < end { Err(split.unreadable(row)) } else { Ok(pieces[first]) }
}

impl fmt::Debug for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Locator").field("examples", &self.examples).finish_non_exhaustive()
    }
}
