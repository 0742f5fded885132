//! The view `ngram`: each example is `n` consecutive ids of a row with its markers.

use super::locator::{ExampleRule, Locator, examples_before};
use super::{Fill, FillRequest, Ngram, ViewInfo};
use crate::Batch;
use crate::Result;
use crate::Split;
use crate::batch::Form;
use crate::format::manifest::{IDS, Template};
use crate::value::{Id, any_width};

#[derive(Debug)]
pub(super) struct NgramView {
    info: ViewInfo,
    rule: NgramRule,
    locator: Locator,
    /// The start marker and the end marker.
    markers: [i32; 2],
}

#[derive(Debug)]
struct NgramRule {
    n: usize,
    /// The number of markers added before a row. `margin` counts both sides.
    before: usize,
    margin: usize,
}

impl ExampleRule for NgramRule {
    #[inline(always)]
    fn example_count(&self, len: usize) -> usize {
        (len + self.margin + 1).saturating_sub(self.n)
    }

    fn context_size(&self) -> (usize, usize) {
        (self.before, self.n.saturating_sub(1 + self.before))
    }
}

impl NgramView {
    /// Creates the view. `template` must have at most one marker on each side.
    pub fn new(split: Split, spec: Ngram, template: Template) -> Result<Self> {
        let rule =
            NgramRule { n: spec.n, before: template.before.len(), margin: template.margin() };
        let locator = Locator::new(&split, &rule)?;
        let info = ViewInfo {
            left_out: locator.rows_left_out,
            ..ViewInfo::new(&split, spec, locator.examples)
        };
        let markers =
            [template.before, template.after].map(|side| side.first().map_or(0, |&id| id));
        Ok(Self { info, rule, locator, markers })
    }

    /// Writes the window that starts at position `first` of the row, counting its markers.
    #[inline(always)]
    fn write_window<T: Id>(&self, row: &[T], first: usize, out: &mut [i32]) {
        for (slot, at) in out.iter_mut().zip(first..) {
            let marker = self.markers[usize::from(at >= self.rule.before)];
            *slot = row.get(at.wrapping_sub(self.rule.before)).map_or(marker, |&id| id.into());
        }
    }
}

impl Fill for NgramView {
    fn info(&self) -> &ViewInfo {
        &self.info
    }

    fn examples_before(&self, rows: &[usize]) -> Result<Vec<Vec<usize>>> {
        Ok(vec![examples_before(self.info.split(), &self.rule, rows)?])
    }

    fn fill(&self, request: FillRequest, batch: &mut Batch) -> Result<()> {
        let n = self.rule.n;
        let mut ids = batch.filled(request.examples.len(), n, 0)?;
        self.locator.locate(&self.rule, request, &mut batch.scratch)?;
        let mut windows = ids.chunks_exact_mut(n);
        for run in &batch.scratch.example_runs {
            let run_windows = (run.skip..run.skip + run.count).zip(&mut windows);
            any_width!(request.split.ids(run.row)?, row => {
                run_windows.for_each(|(first, out)| self.write_window(row, first, out))
            });
        }
        batch.push_vocab_ids(IDS, Form::Fixed(n), ids);
        Ok(())
    }
}
