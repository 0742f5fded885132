//! The views whose example is one row, padded: `padded` and `seq`.

use std::mem::take;

use super::locator::{Locator, Rule};
use super::rows::push_column;
use super::{About, Fill, Padded, Request, Seq};
use crate::batch::{Form, Scratch, check_size};
use crate::format::manifest::IDS;
use crate::{Batch, Ids, Result, Role, Split, Value};

/// The width of a batch whose longest row is `longest`, and the form of its columns.
fn form(fixed: Option<usize>, longest: usize) -> (usize, impl Fn(i32) -> Form) {
    let form = move |pad| fixed.map_or(Form::Padded(longest, pad), Form::Fixed);
    (fixed.unwrap_or(longest), form)
}

/// A mask whose rows start with `lengths` trues.
pub(super) fn mask(
    batch: &mut Batch,
    lengths: impl ExactSizeIterator<Item = usize>,
    width: usize,
) -> Result<Vec<bool>> {
    // Each row is a window on one pattern. Copies of one size have no branch to guess.
    let (mut mask, mut pattern) = (batch.buffer(), batch.buffer());
    pattern.resize(width.min(check_size(lengths.len(), width)?), true);
    pattern.resize(2 * pattern.len(), false);
    lengths.for_each(|length| mask.extend_from_slice(&pattern[width - length..][..width]));
    batch.recycle(pattern);
    Ok(mask)
}

/// Hands back the memory of `rows`, which no longer borrows anything.
pub(super) fn release(mut rows: Vec<Ids>, scratch: &mut Scratch) {
    rows.clear();
    scratch.rows = rows.into_iter().map(|_| Ids::U8(&[])).collect();
}

#[derive(Debug)]
pub(super) struct PaddedView {
    about: About,
    split: Split,
    max_len: usize,
    fixed: bool,
    pad: i32,
    /// The number and the padding of each list that is as long as `ids`.
    lists: Vec<(usize, i32)>,
    /// The numbers of the columns that have one value in a row.
    scalars: Vec<usize>,
}

impl PaddedView {
    pub fn new(split: Split, spec: Padded) -> Self {
        let (max_len, fixed) = (spec.max_len.unwrap_or(usize::MAX), spec.fixed);
        let (about, pad) = (About::new(&split, spec, split.len()), split.marker(Role::Pad));
        let (schema, mut lists, mut scalars) = (split.schema(), Vec::new(), Vec::new());
        for (number, column) in schema.values().filter(|(_, column)| column.name != IDS) {
            let table = column.table.as_ref().and_then(|name| schema.tables.find(name));
            match column.offsets {
                Some(_) => {
                    lists.push((number, table.and_then(|t| t.special(Role::Pad)).unwrap_or(0)))
                }
                None => scalars.push(number),
            }
        }
        Self { about, split, max_len, fixed, pad, lists, scalars }
    }

    /// Adds the lists other than `ids`.
    #[inline(never)]
    fn other_lists(
        &self,
        request: Request,
        width: usize,
        form: &dyn Fn(i32) -> Form,
        batch: &mut Batch,
    ) -> Result<()> {
        let list = |number, row| match self.split.value(number, row)? {
            Value::Ids(ids) => Ok(ids),
            _ => Err(self.split.unreadable(row)),
        };
        for &(number, _) in &self.lists {
            for &row in request.examples {
                list(number, row)?.ask(0..width, request.ahead);
            }
        }
        for &(number, pad) in &self.lists {
            let mut values = batch.filled(request.examples.len(), width, pad)?;
            for (i, &row) in request.examples.iter().enumerate() {
                list(number, row)?.copy_to(&mut values[i * width..][..width]);
            }
            let column = &self.split.schema().columns[number];
            batch.push(&column.name, form(pad), values);
            batch.code_last(column.table.as_deref());
        }
        Ok(())
    }
}

impl Fill for PaddedView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        let (mut rows, max_len) = (take(&mut batch.scratch.rows), self.max_len);
        self.split.gather(request.examples, request.ahead, &mut rows)?;
        rows.iter().for_each(|ids| ids.ask(0..max_len, request.ahead));
        let longest = rows.iter().map(Ids::len).fold(0, usize::max);
        let (width, form) = form(self.fixed.then_some(max_len), longest.min(max_len));
        // The mask first, while the ids are on their way.
        let mask = mask(batch, rows.iter().map(|row| row.len().min(width)), width)?;
        let (mut ids, mut lengths) = (batch.filled(rows.len(), width, self.pad)?, batch.buffer());
        let copy = |(i, row): (usize, &Ids)| row.copy_to(&mut ids[i * width..][..width]) as i32;
        lengths.extend(rows.iter().enumerate().map(copy));
        release(rows, &mut batch.scratch);
        batch.push_words(IDS, form(self.pad), ids);
        self.other_lists(request, width, &form, batch)?;
        batch.push("mask", form(0), mask);
        batch.push("length", Form::Scalar, lengths);
        for &number in &self.scalars {
            self.split.ask(number, request.examples, request.ahead)?;
            push_column(&self.split, number, None, request.examples, batch)?;
        }
        Ok(())
    }

    fn lengths(&self, request: Request, lengths: &mut Vec<usize>) -> Result<()> {
        let mut rows = Vec::new();
        self.split.gather(request.examples, request.ahead, &mut rows)?;
        lengths.extend(rows.iter().map(|row| row.len().min(self.max_len)));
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

    fn rows(&self, request: Request, scratch: &mut Scratch) -> Result<Vec<Ids<'_>>> {
        self.locator.locate(&self.split, &self.spec, request, scratch)?;
        let mut rows = take(&mut scratch.rows);
        for piece in &scratch.pieces {
            rows.push(self.split.ids(piece.row)?);
        }
        Ok(rows)
    }
}

impl Fill for SeqView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        let rows = self.rows(request, &mut batch.scratch)?;
        let lengths = rows.iter().map(|row| row.len() + 1);
        let longest = lengths.clone().fold(0, usize::max);
        let (width, form) = form(self.spec.fixed.then_some(self.spec.max_len), longest);
        let [start, end, pad] = [Role::Start, Role::End, Role::Pad].map(|r| self.split.marker(r));
        let mask = mask(batch, lengths, width)?;
        let mut src = batch.filled(rows.len(), width, pad)?;
        let mut trg = batch.filled(rows.len(), width, pad)?;
        for (i, row) in rows.iter().enumerate() {
            let (src, trg) = (&mut src[i * width..][..width], &mut trg[i * width..][..width]);
            src[0] = start;
            row.copy_to(&mut src[1..]);
            trg[row.copy_to(trg)] = end;
        }
        release(rows, &mut batch.scratch);
        batch.push_words("src", form(pad), src);
        batch.push_words("trg", form(pad), trg);
        batch.push("mask", form(0), mask);
        Ok(())
    }

    fn lengths(&self, request: Request, lengths: &mut Vec<usize>) -> Result<()> {
        let rows = self.rows(request, &mut Scratch::default())?;
        lengths.extend(rows.iter().map(|row| row.len() + 1));
        Ok(())
    }
}
