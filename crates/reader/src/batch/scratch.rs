//! The working memory that a batch keeps for views and loaders.

use std::ops::Range;

use super::Batch;
use crate::Ids;
use crate::format::Checksum;

/// They take what they need, and put it back.
#[derive(Default)]
pub(crate) struct Scratch {
    pub examples: Vec<usize>,
    pub counts: Vec<usize>,
    pub window: Window,
    pub starts: Vec<Piece>,
    pub pieces: Vec<Piece>,
    /// Where the steps of `ids` go, and those of another sequence.
    pub ids_segments: Vec<Segment>,
    pub segments: Vec<Segment>,
    pub rows: Vec<Ids<'static>>,
    pub picks: Vec<Pick>,
    pub drawn: Vec<usize>,
    pub parts: Vec<Batch>,
}

impl Scratch {
    /// Takes back the memory of `rows`, which no longer borrows anything.
    pub fn release(&mut self, mut rows: Vec<Ids>) {
        rows.clear();
        self.rows = rows.into_iter().map(|_| Ids::U8(&[])).collect();
    }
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

/// Consecutive steps of one row's sequence, and where they go in a column of a batch.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub row: usize,
    pub steps: Range<usize>,
    /// Whether the row has further steps after those.
    pub is_cut: bool,
    /// The steps of the row's own end marker, if they come right after `steps` although the row is cut.
    pub kept_end: Range<usize>,
    /// The place of the first step among all values of the column.
    pub slot: usize,
    /// How many markers a view has added right before the steps, and right after them.
    pub markers: [usize; 2],
}

/// Where one example of a mix comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pick {
    /// Its place in the batch.
    pub slot: usize,
    pub source: usize,
    /// How often the source has been used up.
    pub pass: u64,
    /// Its position in that pass.
    pub position: usize,
    /// The number of the batch that was filled from this pass, and its place there.
    pub part: (usize, usize),
}

/// The window that a batch was last filled from, so that it is sorted once and not for every step.
#[derive(Default)]
pub(crate) struct Window {
    pub which: Option<(Checksum, usize)>,
    pub examples: Vec<usize>,
    pub lengths: Vec<usize>,
    /// Places in `examples`, by length.
    pub sorted: Vec<usize>,
    /// The examples in the order in which they are given out.
    pub dealt: Vec<usize>,
}
