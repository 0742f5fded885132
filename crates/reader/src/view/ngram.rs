//! The view `ngram`: each example is `n` consecutive ids of a row with its markers.

use super::locator::{Locator, Rule};
use super::{About, Fill, Ngram, Request};
use crate::batch::Form;
use crate::format::manifest::{IDS, Template};
use crate::value::{Id, any_width};
use crate::{Batch, Result, Split};

#[derive(Debug)]
pub(super) struct NgramView {
    about: About,
    split: Split,
    windows: Windows,
    locator: Locator,
    /// The start marker and the end marker.
    markers: [i32; 2],
}

#[derive(Debug)]
struct Windows {
    n: usize,
    /// The number of markers added before a row. `margin` counts both sides.
    before: usize,
    margin: usize,
}

impl Rule for Windows {
    #[inline(always)]
    fn examples(&self, len: usize) -> usize {
        (len + self.margin + 1).saturating_sub(self.n)
    }

    fn margins(&self) -> (usize, usize) {
        (self.before, self.n.saturating_sub(1 + self.before))
    }
}

impl NgramView {
    /// Creates the view. `template` must have at most one marker on each side.
    pub fn new(split: Split, spec: Ngram, template: Template) -> Result<Self> {
        let windows =
            Windows { n: spec.n, before: template.before.len(), margin: template.margin() };
        let locator = Locator::new(&split, &windows)?;
        let about =
            About { left_out: locator.barren, ..About::new(&split, spec, locator.examples) };
        let markers =
            [template.before, template.after].map(|side| side.first().map_or(0, |&id| id));
        Ok(Self { about, split, windows, locator, markers })
    }

    /// Writes the window that starts at position `first` of the row, counting its markers.
    #[inline(always)]
    fn window<T: Id>(&self, row: &[T], first: usize, out: &mut [i32]) {
        for (slot, at) in out.iter_mut().zip(first..) {
            let marker = self.markers[usize::from(at >= self.windows.before)];
            *slot = row.get(at.wrapping_sub(self.windows.before)).map_or(marker, |&id| id.into());
        }
    }
}

impl Fill for NgramView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        let n = self.windows.n;
        let mut ids = batch.filled(request.examples.len(), n, 0)?;
        self.locator.locate(&self.split, &self.windows, request, &mut batch.scratch)?;
        let mut windows = ids.chunks_exact_mut(n);
        for piece in &batch.scratch.pieces {
            let own = (piece.skip..piece.skip + piece.count).zip(&mut windows);
            any_width!(self.split.ids(piece.row)?, row => {
                own.for_each(|(first, out)| self.window(row, first, out))
            });
        }
        batch.push_words(IDS, Form::Fixed(n), ids);
        Ok(())
    }
}
