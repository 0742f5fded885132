//! The view `padded` of rows whose first sequence has frames, such as the features of speech.

use super::lists::PaddedList;
use super::mask::MASK;
use super::padding::{LENGTH, Shape, Unpadded, is_read, with_mask_names};
use super::stored::ExampleRows;
use super::{Fill, FillRequest, Padded, Pads, ViewInfo};
use crate::Batch;
use crate::Result;
use crate::Split;
use crate::batch::Form;
use crate::format::manifest::ORDER_VERSION;

#[derive(Debug)]
pub(super) struct FramesView {
    info: ViewInfo,
    shape: Shape,
    /// The frames and then the other lists, each with the name of its mask if it is a sequence.
    lists: Vec<(PaddedList, Option<String>)>,
    others: Unpadded,
}

/// Returns the frames of `split` and then its other lists, with the markers that `padded` adds.
pub(super) fn padded_sequences(split: &Split, pads: &Pads) -> Result<Vec<PaddedList>> {
    let (frames, mut lists) = PaddedList::all(split, is_read, pads)?;
    let markers = split.added_markers(&Padded::new().into(), ORDER_VERSION)?;
    for list in lists.iter_mut().filter(|list| list.column.is_ids() || list.is_along_ids()) {
        list.markers = markers.clone();
    }
    lists.insert(0, frames);
    Ok(lists)
}

impl FramesView {
    pub fn new(split: Split, spec: Padded) -> Result<Self> {
        let lists = padded_sequences(&split, &spec.pads)?;
        let others = Unpadded::new(&split, &lists[0], &lists[1..])?;
        let mut lists = with_mask_names(&split, spec.side, lists)?;
        lists[0].1 = Some(MASK.into());
        let shape = Shape::new(&spec);
        Ok(Self { info: ViewInfo::new(&split, spec, split.len()), shape, lists, others })
    }

    fn frames(&self, split: &Split, row: usize) -> Result<usize> {
        Ok(self.lists[0].0.len(split, row)?.min(self.shape.max_len))
    }
}

impl Fill for FramesView {
    fn info(&self) -> &ViewInfo {
        &self.info
    }

    fn fill(&self, request: FillRequest, batch: &mut Batch) -> Result<()> {
        let rows = ExampleRows::new(request, true)?;
        for (list, _) in &self.lists {
            rows.located.iter().for_each(|row| row.prefetch(list.column_index, request.prefetch));
        }
        let other_rows = self.others.locate(request)?;
        for (list, mask_name) in &self.lists {
            self.shape.push_list(list, mask_name.as_deref(), &rows, batch)?;
        }
        let mut lengths = batch.buffer_with_capacity(request.examples.len())?;
        for &row in request.examples {
            lengths.push(self.frames(request.split, row)? as i32);
        }
        batch.push(LENGTH, Form::Scalar, lengths);
        self.others.push(&other_rows, batch)
    }

    fn lengths(&self, request: FillRequest, lengths: &mut Vec<usize>) -> Result<()> {
        request
            .examples
            .iter()
            .try_for_each(|&row| self.frames(request.split, row).map(|n| lengths.push(n)))
    }

    fn widths(&self, request: FillRequest, widths: &mut Vec<usize>) -> Result<()> {
        let mut rows = request.examples.iter();
        rows.try_for_each(|&row| {
            self.frames(request.split, row).map(|n| widths.push(self.shape.width(n)))
        })
    }
}
