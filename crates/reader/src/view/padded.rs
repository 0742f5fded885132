//! The views whose example is one row, padded: `padded` and `seq`.

use super::locator::{Locator, Rule};
use super::{About, Fill, Padded, Request, Seq};
use crate::batch::{Form, Scratch};
use crate::format::manifest::IDS;
use crate::{Batch, Result, Role, Split};

/// The width of a batch whose longest row is `longest`, and the form of its columns.
fn form(fixed: Option<usize>, longest: usize) -> (usize, impl Fn(i32) -> Form) {
    let form = move |pad| fixed.map_or(Form::Padded(longest, pad), Form::Fixed);
    (fixed.unwrap_or(longest), form)
}

#[derive(Debug)]
pub(super) struct PaddedView {
    about: About,
    split: Split,
    max_len: usize,
    fixed: bool,
    pad: i32,
}

impl PaddedView {
    pub fn new(split: Split, spec: Padded) -> Self {
        let (max_len, fixed) = (spec.max_len.unwrap_or(usize::MAX), spec.fixed);
        let (about, pad) = (About::new(&split, spec, split.len()), split.marker(Role::Pad));
        Self { about, split, max_len, fixed, pad }
    }

    fn ask_offsets(&self, request: Request) -> Result<()> {
        for &row in request.examples {
            self.split.run(row)?.ask(1, request.ahead);
        }
        Ok(())
    }
}

impl Fill for PaddedView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        let rows = request.examples;
        self.ask_offsets(request)?;
        let (mut longest, max_len) = (0, self.max_len);
        for &row in rows {
            let ids = self.split.ids(row)?;
            ids.ask(0..max_len, request.ahead);
            longest = longest.max(ids.len());
        }
        let (width, form) = form(self.fixed.then_some(max_len), longest.min(max_len));
        let mut ids = batch.filled(rows.len(), width, self.pad)?;
        let mut mask = batch.filled(rows.len(), width, false)?;
        let mut lengths = batch.filled(rows.len(), 1, 0)?;
        let slots = ids.chunks_exact_mut(width.max(1)).zip(mask.chunks_exact_mut(width.max(1)));
        for ((&row, length), (ids, mask)) in rows.iter().zip(&mut lengths).zip(slots) {
            let copied = self.split.ids(row)?.copy_to(ids);
            mask[..copied].fill(true);
            *length = copied as i32;
        }
        batch.push_words(IDS, form(self.pad), ids);
        batch.push("mask", form(0), mask);
        batch.push("length", Form::Scalar, lengths);
        Ok(())
    }

    fn lengths(&self, request: Request, lengths: &mut Vec<usize>) -> Result<()> {
        self.ask_offsets(request)?;
        for &row in request.examples {
            lengths.push(self.split.ids(row)?.len().min(self.max_len));
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(super) struct SeqView {
    about: About,
    split: Split,
    spec: Seq,
    locator: Locator,
}

impl Rule for Seq {
    #[inline(always)]
    fn examples(&self, len: usize) -> usize {
        usize::from(self.max_len == 0 || len < self.max_len)
    }

    fn margins(&self) -> (usize, usize) {
        (0, usize::MAX)
    }
}

impl SeqView {
    pub fn new(split: Split, spec: Seq) -> Result<Self> {
        let locator = Locator::new(&split, &spec)?;
        let about = About::new(&split, spec.clone(), locator.examples);
        Ok(Self { about: About { left_out: locator.barren, ..about }, split, spec, locator })
    }
}

impl Fill for SeqView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        self.locator.locate(&self.split, &self.spec, request, &mut batch.scratch)?;
        let mut longest = 0;
        for piece in &batch.scratch.pieces {
            longest = longest.max(self.split.ids(piece.row)?.len() + 1);
        }
        let (width, form) = form(self.spec.fixed.then_some(self.spec.max_len), longest);
        let [start, end, pad] = [Role::Start, Role::End, Role::Pad].map(|r| self.split.marker(r));
        let rows = request.examples.len();
        let (mut src, mut trg) = (batch.filled(rows, width, pad)?, batch.filled(rows, width, pad)?);
        let mut mask = batch.filled(rows, width, false)?;
        for (i, piece) in batch.scratch.pieces.iter().enumerate() {
            let (ids, first) = (self.split.ids(piece.row)?, i * width);
            src[first] = start;
            let last = first + ids.copy_to(&mut src[first + 1..first + width]);
            ids.copy_to(&mut trg[first..last]);
            trg[last] = end;
            mask[first..=last].fill(true);
        }
        batch.push_words("src", form(pad), src);
        batch.push_words("trg", form(pad), trg);
        batch.push("mask", form(0), mask);
        Ok(())
    }

    fn lengths(&self, request: Request, lengths: &mut Vec<usize>) -> Result<()> {
        let mut scratch = Scratch::default();
        self.locator.locate(&self.split, &self.spec, request, &mut scratch)?;
        for piece in &scratch.pieces {
            lengths.push(self.split.ids(piece.row)?.len() + 1);
        }
        Ok(())
    }
}
