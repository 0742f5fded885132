//! The view `seq`, for language models. Given a row with its markers, `src` omits the last id and
//! `trg` omits the first.

use std::mem::take;

use super::locator::{ExampleRule, Locator, examples_before};
use super::mask::{MASK, mask};
use super::padding::form;
use super::stored::push_source_row;
use super::{Fill, FillRequest, Seq, ViewInfo};
use crate::Batch;
use crate::Ids;
use crate::Result;
use crate::Role;
use crate::Split;
use crate::batch::{Scratch, reserve};
use crate::format::manifest::Template;

#[derive(Debug)]
pub(super) struct SeqView {
    info: ViewInfo,
    rule: SeqRule,
    locator: Locator,
}

#[derive(Debug)]
struct SeqRule {
    spec: Seq,
    /// The markers that the view adds: at most one on each side.
    template: Template,
}

impl SeqRule {
    /// Returns the length of `src` for a row of `ids` ids.
    #[inline(always)]
    fn length(&self, ids: usize) -> usize {
        (ids + self.template.margin()).saturating_sub(1)
    }
}

impl ExampleRule for SeqRule {
    #[inline(always)]
    fn example_count(&self, len: usize) -> usize {
        usize::from(self.spec.max_len == 0 || self.length(len) <= self.spec.max_len)
    }

    fn context_size(&self) -> (usize, usize) {
        (0, usize::MAX)
    }
}

impl SeqView {
    pub fn new(split: Split, spec: Seq, template: Template) -> Result<Self> {
        let rule = SeqRule { spec: spec.clone(), template };
        let locator = Locator::new(&split, &rule)?;
        let info = ViewInfo::new(&split, spec, locator.examples);
        Ok(Self { info: ViewInfo { left_out: locator.rows_left_out, ..info }, rule, locator })
    }

    /// Fills `src` and `trg` from `row` and its markers. Both slices must have the example's
    /// length.
    #[inline(always)]
    fn write(&self, row: Ids, src: &mut [i32], trg: &mut [i32]) {
        let Template { before, after } = &self.rule.template;
        let rest = match before.first().zip(src.first_mut()) {
            Some((&marker, slot)) => {
                *slot = marker;
                row.copy_to(&mut src[1..]);
                row
            }
            None => {
                row.copy_to(src);
                row.get(1..row.len()).unwrap_or(row)
            }
        };
        rest.copy_to(trg);
        after.first().zip(trg.last_mut()).into_iter().for_each(|(&marker, slot)| *slot = marker);
    }
}

impl Fill for SeqView {
    fn info(&self) -> &ViewInfo {
        &self.info
    }

    fn examples_before(&self, rows: &[usize]) -> Result<Vec<Vec<usize>>> {
        Ok(vec![examples_before(self.info.split(), &self.rule, rows)?])
    }

    fn fill(&self, request: FillRequest, batch: &mut Batch) -> Result<()> {
        let scratch = &mut batch.scratch;
        self.locator.locate(&self.rule, request, scratch)?;
        let mut rows = take(&mut scratch.rows);
        let mut numbers = take(&mut scratch.counts);
        numbers.clear();
        reserve(&mut rows, scratch.example_runs.len())?;
        reserve(&mut numbers, scratch.example_runs.len())?;
        for run in &scratch.example_runs {
            rows.push(request.split.ids(run.row)?);
            numbers.push(run.row);
        }
        let Seq { max_len, fixed } = self.rule.spec;
        let lengths = rows.iter().map(|row| self.rule.length(row.len()));
        let width = if fixed { max_len } else { lengths.clone().fold(0, usize::max) };
        let pad = request.split.marker(Role::Pad);
        let mask = mask(batch, lengths, width)?;
        let mut src = batch.filled(rows.len(), width, pad)?;
        let mut trg = batch.filled(rows.len(), width, pad)?;
        for (number, &row) in rows.iter().enumerate() {
            let range = number * width..number * width + self.rule.length(row.len());
            self.write(row, &mut src[range.clone()], &mut trg[range]);
        }
        batch.push_vocab_ids("src", form(fixed, width, pad.into()), src);
        batch.push_vocab_ids("trg", form(fixed, width, pad.into()), trg);
        batch.scratch.recycle_rows(rows);
        batch.push(MASK, form(fixed, width, 0.0), mask);
        push_source_row(request.split, &numbers, batch)?;
        batch.scratch.counts = numbers;
        Ok(())
    }

    fn lengths(&self, request: FillRequest, lengths: &mut Vec<usize>) -> Result<()> {
        let mut scratch = Scratch::default();
        self.locator.locate(&self.rule, request, &mut scratch)?;
        for run in &scratch.example_runs {
            lengths.push(self.rule.length(request.split.ids_len(run.row)?));
        }
        Ok(())
    }

    fn widths(&self, request: FillRequest, widths: &mut Vec<usize>) -> Result<()> {
        let Seq { max_len, fixed: true } = self.rule.spec else {
            return self.lengths(request, widths);
        };
        widths.extend(request.examples.iter().map(|_| max_len));
        Ok(())
    }
}
