//! Working memory that a batch keeps, so that views and loaders do not allocate on every step.

use std::ops::Range;

use super::Batch;
use crate::Ids;
use crate::format::Checksum;

/// Reusable buffers. A view or loader takes out the ones it needs and puts them back afterwards.
#[derive(Default)]
pub(crate) struct Scratch {
    pub examples: Vec<usize>,
    pub counts: Vec<usize>,
    pub window: BucketWindow,
    pub starts: Vec<ExampleRun>,
    pub example_runs: Vec<ExampleRun>,
    /// The placements of the column `ids`. `placements` is for any other sequence.
    pub ids_placements: Vec<Placement>,
    pub placements: Vec<Placement>,
    pub rows: Vec<Ids<'static>>,
    pub picks: Vec<Pick>,
    pub drawn: Vec<usize>,
    pub parts: Vec<Batch>,
}

impl Scratch {
    /// Keeps the allocation of `rows` for reuse. Emptying the vector ends its borrows.
    pub fn recycle_rows(&mut self, mut rows: Vec<Ids>) {
        rows.clear();
        self.rows = rows.into_iter().map(|_| Ids::U8(&[])).collect();
    }
}

/// Consecutive examples that come from one row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ExampleRun {
    /// The first example's number in the view.
    pub example: usize,
    pub count: usize,
    pub row: usize,
    /// The number of the row's examples that precede this run.
    pub skip: usize,
}

/// A slice of one row's sequence, and its destination in a batch column.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub row: usize,
    pub steps: Range<usize>,
    /// Whether the row continues after `steps`.
    pub is_truncated: bool,
    /// The later steps that a truncated row keeps right after `steps`: the start of the second text
    /// of a pair, and the stored end marker. Empty otherwise.
    pub kept: [Range<usize>; 2],
    /// The index of the first step in the column's flat values.
    pub slot: usize,
    /// The number of markers that the view adds before the steps, and after them.
    pub markers: [usize; 2],
}

impl Placement {
    /// Places the `steps` of a `row` that has `len` steps in all.
    #[inline(always)]
    pub fn new(
        row: usize,
        steps: Range<usize>,
        len: usize,
        slot: usize,
        markers: [usize; 2],
    ) -> Self {
        Self { row, is_truncated: steps.end < len, steps, kept: [0..0, 0..0], slot, markers }
    }

    /// Returns the steps that are placed, in order.
    pub fn parts(&self) -> impl Iterator<Item = Range<usize>> {
        [&self.steps].into_iter().chain(&self.kept).filter(|part| !part.is_empty()).cloned()
    }

    /// Returns the number of values that the row fills, with its markers.
    pub fn len(&self) -> usize {
        self.parts().map(|part| part.len()).chain(self.markers).sum()
    }
}

/// Where one example of a mix comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pick {
    /// The example's position in the batch.
    pub slot: usize,
    pub source: usize,
    /// The number of completed passes over the source.
    pub pass: u64,
    /// The example's position in the current pass.
    pub position: usize,
    /// The index of the partial batch filled from this pass, and the example's position in it.
    pub part: (usize, usize),
}

/// The length-bucketing window that a batch was last filled from, cached so that it is sorted once
/// and not at every step.
#[derive(Default)]
pub(crate) struct BucketWindow {
    /// The loader's identity and the window's number.
    pub cache_key: Option<(Checksum, usize)>,
    pub examples: Vec<usize>,
    pub lengths: Vec<usize>,
    /// Indexes into `examples`, sorted by length.
    pub sorted: Vec<usize>,
    /// The examples in the order in which the loader yields them.
    pub output_order: Vec<usize>,
}
