//! The view `ngram`.

use super::locator::{Locator, Rule};
use super::{About, Fill, Ngram, Request};
use crate::batch::Form;
use crate::format::manifest::IDS;
use crate::value::{Id, any_width};
use crate::{Batch, Result, Role, Split};

#[derive(Debug)]
pub(super) struct NgramView {
    about: About,
    split: Split,
    spec: Ngram,
    locator: Locator,
    markers: [i32; 2],
}

impl Rule for Ngram {
    #[inline(always)]
    fn examples(&self, len: usize) -> usize {
        (len + 3).saturating_sub(self.n)
    }

    fn margins(&self) -> (usize, usize) {
        (1, self.n.saturating_sub(2))
    }
}

impl NgramView {
    pub fn new(split: Split, spec: Ngram) -> Result<Self> {
        let locator = Locator::new(&split, &spec)?;
        let about = About::new(&split, spec.clone(), locator.examples);
        let markers = [Role::Start, Role::End].map(|role| split.marker(role));
        Ok(Self {
            about: About { left_out: locator.barren, ..about },
            split,
            spec,
            locator,
            markers,
        })
    }

    /// Writes window `first` of the marked row.
    #[inline(always)]
    fn window<T: Id>(&self, row: &[T], first: usize, out: &mut [i32]) {
        for (slot, at) in out.iter_mut().zip(first..) {
            let marker = self.markers[usize::from(at > 0)];
            *slot = row.get(at.wrapping_sub(1)).map_or(marker, |&id| id.into());
        }
    }
}

impl Fill for NgramView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        let n = self.spec.n;
        let mut ids = batch.filled(request.examples.len(), n, 0)?;
        self.locator.locate(&self.split, &self.spec, request, &mut batch.scratch)?;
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
