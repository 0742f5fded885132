//! The views whose example is one row, padded: `padded` and `seq`.

use std::mem::take;

use super::locator::{Locator, Rule};
use super::mask::mask;
use super::stored::Stored;
use super::{About, Fill, Padded, Request, Seq};
use crate::batch::{Form, Scratch};
use crate::format::manifest::{Column, IDS, Template};
use crate::{Batch, Element, Error, Ids, Result, Role, Split};

const MASK: &str = "mask";
/// It takes the place of a stored column of this name, which a cut would make untrue.
const LENGTH: &str = "length";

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
    template: Template,
    /// The table of `ids`.
    table: Option<String>,
    /// The lists other than `ids` that vary in length, each with whether it is as long as `ids`.
    lists: Vec<(Stored, bool)>,
    /// The columns that come as they are stored.
    others: Vec<Stored>,
}

impl PaddedView {
    pub fn new(split: Split, spec: Padded) -> Result<Self> {
        let (max_len, fixed) = (spec.max_len.unwrap_or(usize::MAX), spec.fixed);
        let (about, pad) = (About::new(&split, spec, split.len()), split.marker(Role::Pad));
        let schema = split.schema();
        let ids = schema.ids.map(|ids| &schema.columns[ids]);
        let (mut lists, mut others) = (Vec::new(), Vec::new());
        for stored in Stored::all(&split) {
            let column = &stored.column;
            let follows_ids = ids.is_some_and(|ids| ids.offsets == column.offsets);
            match &column.name[..] {
                IDS | LENGTH => {}
                MASK => {
                    return Err(Error::request(
                        "padded makes a mask, and one is stored. Use the view rows, or compile with \
                         another name for that in --columns",
                    ));
                }
                _ if is_padded(column) => lists.push((stored, follows_ids)),
                _ => others.push(stored),
            }
        }
        let table = ids.and_then(|ids| ids.table.clone());
        let template = split.template();
        Ok(Self { about, split, max_len, fixed, pad, template, table, lists, others })
    }

    /// That of a row of this many ids with the template around it, once it is cut.
    fn length(&self, ids: usize) -> usize {
        (ids + self.template.margin()).min(self.max_len)
    }

    #[inline(never)]
    fn push_ids<T: Element + From<i32>>(
        &self,
        rows: &[Ids],
        width: usize,
        form: Form,
        batch: &mut Batch,
    ) -> Result<()> {
        let mut ids = batch.filled(rows.len(), width, T::from(self.pad))?;
        let Template { before, after } = &self.template;
        for (out, row) in ids.chunks_exact_mut(width.max(1)).zip(rows) {
            if self.template.margin() == 0 {
                row.copy_to(out);
                continue;
            }
            let start = Ids::I32(before).copy_to(out);
            let end = start + row.copy_to(&mut out[start..width - after.len()]);
            Ids::I32(after).copy_to(&mut out[end..]);
        }
        batch.push(IDS, form, ids);
        Ok(())
    }

    /// Adds the lists other than `ids`, whose longest is `longest`.
    #[inline(never)]
    fn other_lists(&self, request: Request, longest: usize, batch: &mut Batch) -> Result<()> {
        let Self { split, lists, max_len, .. } = self;
        lists.iter().try_for_each(|(list, _)| list.ask_values(split, request))?;
        for (list, follows_ids) in lists {
            let longer = |longest, &row| Ok(list.len(split, row)?.max(longest));
            let own = || request.examples.iter().try_fold(0, longer);
            let longest = if *follows_ids { longest } else { own()? };
            let (width, form) = form(self.fixed.then_some(*max_len), longest.min(*max_len));
            list.push(split, request.examples, Some((width, &form)), batch)?;
        }
        Ok(())
    }
}

/// Whether `padded` pads this column.
pub(super) fn is_padded(column: &Column) -> bool {
    column.is_ids() || column.is_ragged() && !column.ty.is_bytes()
}

impl Fill for PaddedView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        let (mut rows, max_len) = (take(&mut batch.scratch.rows), self.max_len);
        let mut longest = 0;
        self.split.gather(
            request.examples,
            request.ahead,
            &mut rows,
            #[inline(always)]
            |row| {
                row.ask(0..max_len, request.ahead);
                longest = longest.max(row.len());
            },
        )?;
        let longest = if rows.is_empty() { 0 } else { self.length(longest) };
        let (width, form) = form(self.fixed.then_some(max_len), longest);
        // The mask first, while the ids are on their way.
        let mut lengths = batch.buffer();
        lengths.extend(rows.iter().map(|row| self.length(row.len()) as i32));
        let mask = mask(batch, lengths.iter().map(|&length| length as usize), width)?;
        match batch.is_wide {
            true => self.push_ids::<i64>(&rows, width, form(self.pad), batch)?,
            false => self.push_ids::<i32>(&rows, width, form(self.pad), batch)?,
        }
        batch.scratch.release(rows);
        batch.code_last(self.table.as_deref());
        self.other_lists(request, longest, batch)?;
        batch.push(MASK, form(0), mask);
        batch.push(LENGTH, Form::Scalar, lengths);
        for column in &self.others {
            column.ask(&self.split, request)?;
            column.push(&self.split, request.examples, None, batch)?;
        }
        Ok(())
    }

    fn lengths(&self, request: Request, lengths: &mut Vec<usize>) -> Result<()> {
        let add = |row: Ids| lengths.push(self.length(row.len()));
        self.split.gather(request.examples, request.ahead, &mut Vec::new(), add)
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
        batch.scratch.release(rows);
        batch.push_words("src", form(pad), src);
        batch.push_words("trg", form(pad), trg);
        batch.push(MASK, form(0), mask);
        Ok(())
    }

    fn lengths(&self, request: Request, lengths: &mut Vec<usize>) -> Result<()> {
        let rows = self.rows(request, &mut Scratch::default())?;
        lengths.extend(rows.iter().map(|row| row.len() + 1));
        Ok(())
    }
}
