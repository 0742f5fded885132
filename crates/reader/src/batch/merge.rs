//! Merges examples from several batches with the same columns into one batch, for `mix`.

use std::ops::Range;

use super::{Batch, Buffer, Element, Form, Tensor};
use crate::Result;

impl Batch {
    /// Fills this batch from `parts`, except for the `index` column. Each pick is a pair (index
    /// into `parts`, example in that part). `parts` must not be empty.
    pub(crate) fn merge(
        &mut self,
        parts: &[Batch],
        picks: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> Result<()> {
        let examples = picks.map(|(part, example)| (&parts[part], parts[part].rows_of(example)));
        for (_, rows) in examples.clone() {
            super::reserve(&mut self.row_ends, 1)?;
            self.row_ends.push(self.rows_so_far() + rows.len());
        }
        let rows = examples.flat_map(|(part, rows)| rows.map(move |row| (part, row)));
        self.is_padded_left = parts[0].is_padded_left;
        let data_columns = parts[0].tensors.len() - 1;
        for (column, first_tensor) in parts[0].tensors[..data_columns].iter().enumerate() {
            let widths = parts.iter().filter_map(|part| part.tensors[column].shape().get(1));
            let (form, pad) = match first_tensor.form {
                Form::Padded(_, pad) => (Form::Padded(widths.fold(0, |a, &b| b.max(a)), pad), pad),
                form => (form, 0.0),
            };

            let rows = rows.clone();
            match first_tensor.buffer {
                _ if form == Form::Offsets => {
                    let mut offsets = self.buffer_with_capacity(self.rows_so_far() + 1)?;
                    offsets.push(0);
                    // Offsets directly follow their ragged column.
                    for (i, (part, row)) in rows.enumerate() {
                        let steps =
                            part.span(column - 1, row).len() / part.tensors[column - 1].step();
                        offsets.push(offsets[i] + steps as i64);
                    }
                    self.push(first_tensor.name(), form, offsets);
                }
                Buffer::Bool(_) => self.gather(first_tensor, form, column, rows, false)?,
                Buffer::I8(_) => self.gather(first_tensor, form, column, rows, pad as i8)?,
                Buffer::I32(_) => self.gather(first_tensor, form, column, rows, pad as i32)?,
                Buffer::I64(_) => self.gather(first_tensor, form, column, rows, pad as i64)?,
                Buffer::F32(_) => self.gather(first_tensor, form, column, rows, pad as f32)?,
                Buffer::F64(_) => self.gather(first_tensor, form, column, rows, pad)?,
                Buffer::U8(_) => self.gather(first_tensor, form, column, rows, 0_u8)?,
            }
            self.set_last_table(first_tensor.table());
            self.set_last_step_width(first_tensor.step_width);
        }
        Ok(())
    }

    /// Appends `column` from each batch and row in `rows`, padded with `pad` if `form` is padded.
    /// `first` is that column of the first batch.
    fn gather<'a, T: Element>(
        &mut self,
        first: &Tensor,
        form: Form,
        column: usize,
        rows: impl Iterator<Item = (&'a Batch, usize)> + Clone,
        pad: T,
    ) -> Result<()> {
        let width = if let Form::Padded(width, _) = form { width * first.step() } else { 0 };
        let mut values =
            self.buffer_with_capacity(super::check_size(self.rows_so_far(), width)?)?;
        for (part, row) in rows.clone() {
            let source = &T::slice(&part.tensors[column].buffer).unwrap_or_default();
            let source = &source[part.span(column, row)];
            super::reserve(&mut values, source.len())?;
            let padding = width.saturating_sub(source.len());
            let before = if self.is_padded_left { padding } else { 0 };
            values.resize(values.len() + before, pad);
            values.extend_from_slice(source);
            values.resize(values.len() + padding - before, pad);
        }
        self.push(first.name(), form, values);
        self.set_last_holds_positions(first.holds_positions);
        if self.is_padded_left && width > 0 {
            let shifts = rows.map(|(part, row)| width - part.span(column, row).len());
            self.shift_last_positions(width, shifts);
        }
        Ok(())
    }

    /// Returns the batch rows that belong to `example`.
    fn rows_of(&self, example: usize) -> Range<usize> {
        match self.row_ends.get(example) {
            Some(&end) => example.checked_sub(1).map_or(0, |before| self.row_ends[before])..end,
            None => example..example + 1,
        }
    }
}
