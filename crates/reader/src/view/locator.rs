//! Finds the row of an example, in views whose rows give any number of them.

use std::fmt;

use super::Request;
use crate::batch::Scratch;
use crate::mapping::prefetch;
use crate::{Result, Split};

/// With more examples than this, only every second, fourth, ... is sampled. That bounds memory, and
/// keeps the samples in the processor's cache.
const MAX_SAMPLES: usize = 1 << 19;

/// How a view gets its examples from a row.
pub(super) trait Rule {
    /// The examples in a row of `len` ids.
    fn examples(&self, len: usize) -> usize;

    /// How many ids an example reads before the one at its place in the row, and after it.
    fn margins(&self) -> (usize, usize);
}

/// Consecutive examples of one row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    /// The first one's number in the view.
    pub example: usize,
    pub count: usize,
    pub row: usize,
    /// The row's examples before the first.
    pub skip: usize,
}

pub(super) struct Locator {
    /// The row and skip of example `i << shift`.
    samples: Vec<(usize, usize)>,
    shift: u32,
    pub examples: usize,
    /// The rows that have none.
    pub barren: usize,
}

impl Locator {
    pub fn new(split: &Split, rule: &impl Rule) -> Result<Self> {
        let (mut samples, mut shift, mut examples, mut barren) = (Vec::new(), 0, 0, 0);
        split.scan(0, |row, len| {
            let first = examples;
            examples += rule.examples(len);
            barren += usize::from(examples == first);
            while samples.len() << shift < examples {
                if samples.len() == MAX_SAMPLES {
                    (0..MAX_SAMPLES / 2).for_each(|i| samples[i] = samples[2 * i]);
                    samples.truncate(MAX_SAMPLES / 2);
                    shift += 1;
                }
                samples.push((row, (samples.len() << shift) - first));
            }
            true
        })?;
        Ok(Self { samples, shift, examples, barren })
    }

    /// Leaves the examples in `scratch.pieces`, in order, and asks for their ids.
    ///
    /// Each step is taken for the whole batch before the next, so that its waits overlap.
    pub fn locate(
        &self,
        split: &Split,
        rule: &impl Rule,
        Request { examples, ahead, .. }: Request,
        Scratch { starts, pieces, .. }: &mut Scratch,
    ) -> Result<()> {
        starts.clear();
        for run in examples.chunk_by(|a, b| a + 1 == *b) {
            prefetch(&self.samples[run[0] >> self.shift]);
            starts.push(Piece { example: run[0], count: run.len(), row: 0, skip: 0 });
        }
        for start in starts.iter_mut() {
            let sample = start.example >> self.shift;
            (start.row, start.skip) = self.samples[sample];
            start.skip += start.example - (sample << self.shift);
            // Eight offsets fill a cache line.
            split.run(start.row)?.ask(8, ahead);
        }
        pieces.clear();
        let (before, after) = rule.margins();
        for &Piece { mut example, count, row, mut skip } in starts.iter() {
            let (end, first_piece) = (example + count, pieces.len());
            split.scan(row, |row, len| {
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
            if example < end {
                return Err(split.unreadable(row));
            }
            let Piece { row, skip, .. } = pieces[first_piece];
            split.ids(row)?.ask(skip.saturating_sub(before)..after.saturating_add(skip + 1), ahead);
        }
        Ok(())
    }
}

impl fmt::Debug for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Locator").field("examples", &self.examples).finish_non_exhaustive()
    }
}
