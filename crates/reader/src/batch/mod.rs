//! [`Batch`]: the reusable set of named tensors that views and loaders fill.

mod merge;
mod scratch;
mod tensor;

use std::fmt;
use std::ops::Range;

use crate::Error;
use crate::Result;
use crate::format::manifest::VOCAB;
use tensor::Buffer;
use tensor::sealed::Sealed;

pub(crate) use scratch::{BucketWindow, ExampleRun, Pick, Placement, Scratch};
pub use tensor::{Data, Element, Form, Tensor};

/// The name of every batch's last column, which holds the example numbers.
const INDEX: &str = "index";
/// The name of the column of stored row numbers, in views where an example is one row.
pub const SOURCE_ROW: &str = "source_row";
/// The maximum number of values in a padded or computed column. The limit turns a mistaken setting
/// into an error instead of an out-of-memory kill.
const MAX_VALUES: usize = 1 << 28;

/// Named tensors with a row for each example, or for each pair of `skipgram`.
///
/// Make one, and hand it to every call: it keeps the memory of its columns from batch to
/// batch. It may serve any view or loader. After an error it is empty.
#[derive(Default)]
pub struct Batch {
    tensors: Vec<Tensor>,
    /// The exclusive end row of each example. Empty if every example has exactly one row.
    pub(crate) row_ends: Vec<usize>,
    /// Whether `i32` columns are widened to `i64`. A view may write `i64` directly to save a copy.
    pub(crate) is_wide: bool,
    /// Whether the padded columns have their padding before their values.
    pub(crate) is_padded_left: bool,
    /// Reusable buffers from earlier batches, indexed by element type.
    spare_buffers: [Vec<Buffer>; Buffer::TYPES],
    spare_names: Vec<String>,
    pub(crate) scratch: Scratch,
}

impl Batch {
    /// Creates an empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates an empty batch whose `i32` columns are widened to `i64`, PyTorch's index type.
    pub fn wide() -> Self {
        Self { is_wide: true, ..Self::default() }
    }

    /// Exchanges the values of `column` for `values`, whose memory the next fill uses. Returns the old
    /// ones if they are of type `T`. The batch must be refilled before that column is read again.
    #[doc(hidden)]
    pub fn replace_values<T: Element>(&mut self, column: usize, values: Vec<T>) -> Option<Vec<T>> {
        let buffer = &mut self.tensors[column].buffer;
        T::from_buffer(std::mem::replace(buffer, T::into_buffer(values)))
    }

    /// Returns the number of rows.
    pub fn len(&self) -> usize {
        self.tensors.last().map_or(0, |index| index.shape()[0])
    }

    /// Returns whether there are no rows. Examples of `skipgram` may yield none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns all columns, in the view's order; `index` is the last.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// Returns the column called `name`.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        self.tensors.iter().find(|tensor| tensor.name == name).ok_or_else(|| {
            let names: Vec<_> = self.tensors.iter().map(Tensor::name).collect();
            Error::request(format!(
                "the batch has no column {name:?}; it has: {}",
                names.join(", ")
            ))
        })
    }

    /// Returns the values of the column called `name`, in row-major order.
    pub fn values<T: Element>(&self, name: &str) -> Result<&[T]> {
        let buffer = &self.tensor(name)?.buffer;
        T::slice(buffer).ok_or_else(|| {
            Error::request(format!(
                "the column {name:?} holds {0}. Call values::<{0}>",
                buffer.type_name()
            ))
        })
    }

    /// Returns the range that `row` occupies in the values of `column`.
    #[doc(hidden)]
    pub fn span(&self, column: usize, row: usize) -> Range<usize> {
        let steps = match self.tensors[column].form {
            Form::Scalar | Form::Offsets => row..row + 1,
            Form::Fixed(width) | Form::Padded(width, _) => row * width..(row + 1) * width,
            Form::Matrix(lines, width) => row * lines * width..(row + 1) * lines * width,
            Form::Ragged => {
                let offsets = i64::slice(&self.tensors[column + 1].buffer).unwrap_or_default();
                offsets[row] as usize..offsets[row + 1] as usize
            }
        };
        let step = self.tensors[column].step();
        steps.start * step..steps.end * step
    }

    pub(crate) fn clear(&mut self) {
        self.is_padded_left = false;
        self.row_ends.clear();
        for tensor in self.tensors.drain(..).rev() {
            self.spare_buffers[tensor.buffer.type_number()].push(tensor.buffer);
            self.spare_names.extend(tensor.table.into_iter().chain([tensor.name]));
        }
    }

    /// Returns an empty buffer, reusing an earlier column's allocation if there is one.
    pub(crate) fn buffer<T: Element>(&mut self) -> Vec<T> {
        let mut values = self.take_spare_buffer();
        values.clear();
        values
    }

    /// Returns a buffer of `rows * width` values that may hold leftovers from an earlier batch. The
    /// caller must overwrite all of them.
    pub(crate) fn dirty_buffer<T: Element + Default>(
        &mut self,
        rows: usize,
        width: usize,
    ) -> Result<Vec<T>> {
        let mut values = self.take_spare_buffer();
        let len = check_size(rows, width)?;
        let more = len.saturating_sub(values.len());
        reserve(&mut values, more)?;
        values.resize(len, T::default());
        Ok(values)
    }

    fn take_spare_buffer<T: Element>(&mut self) -> Vec<T> {
        let spare = &mut self.spare_buffers[T::into_buffer(Vec::new()).type_number()];
        spare.pop().and_then(T::from_buffer).unwrap_or_default()
    }

    /// Returns a buffer of `rows * width` copies of `value`.
    pub(crate) fn filled<T: Element>(
        &mut self,
        rows: usize,
        width: usize,
        value: T,
    ) -> Result<Vec<T>> {
        let mut values = self.buffer();
        refill(&mut values, check_size(rows, width)?, value)?;
        Ok(values)
    }

    /// Returns an empty buffer with capacity for `len` values.
    pub(crate) fn buffer_with_capacity<T: Element>(&mut self, len: usize) -> Result<Vec<T>> {
        let mut values = self.buffer();
        reserve(&mut values, len)?;
        Ok(values)
    }

    /// Removes the column called `name`, if there is one.
    pub(crate) fn remove(&mut self, name: &str) {
        self.tensors.retain(|tensor| tensor.name != name);
    }

    /// Keeps a buffer that did not become a column for reuse.
    pub(crate) fn recycle<T: Element>(&mut self, values: Vec<T>) {
        let buffer = T::into_buffer(values);
        self.spare_buffers[buffer.type_number()].push(buffer);
    }

    pub(crate) fn push<T: Element>(&mut self, name: &str, form: Form, values: Vec<T>) {
        let name = self.pooled_string(name);
        self.tensors.push(Tensor::new(name, form, values));
    }

    /// Records which term table the ids in the last column refer to.
    pub(crate) fn set_last_table(&mut self, table: Option<&str>) {
        let table = table.map(|table| self.pooled_string(table));
        if let Some(last) = self.tensors.last_mut() {
            last.table = table;
        }
    }

    /// Gives the last column one more axis, if each of its steps has several values.
    pub(crate) fn set_last_step_width(&mut self, step_width: Option<usize>) {
        if let Some(last) = self.tensors.last_mut() {
            last.step_width = step_width;
        }
    }

    /// Marks the last column as one of positions, which move with padding on the left. Its type must
    /// be `i32` or `i64`, and its padding negative.
    pub(crate) fn set_last_holds_positions(&mut self, holds_positions: bool) {
        if let Some(last) = self.tensors.last_mut() {
            last.holds_positions = holds_positions;
        }
    }

    /// Adds each row's shift to its positions, if the last column holds positions.
    fn shift_last_positions(&mut self, width: usize, shifts: impl Iterator<Item = usize>) {
        fn shift<T: Copy + Into<i64>>(
            values: &mut [T],
            width: usize,
            shifts: impl Iterator<Item = usize>,
            add: impl Fn(T, usize) -> T,
        ) {
            for (row, shift) in values.chunks_exact_mut(width.max(1)).zip(shifts) {
                let positions = row.iter_mut().filter(|value| (**value).into() >= 0);
                positions.for_each(|position| *position = add(*position, shift));
            }
        }
        let last = self.tensors.last_mut().filter(|last| last.holds_positions);
        match last.map(|tensor| &mut tensor.buffer) {
            Some(Buffer::I32(all)) => shift(all, width, shifts, |a, b| a.saturating_add(b as i32)),
            Some(Buffer::I64(all)) => shift(all, width, shifts, |a, b| a.saturating_add(b as i64)),
            _ => {}
        }
    }

    /// Moves the padding of the last column to the start of each row. `lengths` has each row's
    /// number of steps.
    pub(crate) fn pad_last_on_left(
        &mut self,
        width: usize,
        lengths: impl Iterator<Item = usize> + Clone,
    ) {
        fn rotate<T>(values: &mut [T], width: usize, lengths: impl Iterator<Item = usize>) {
            let rows = values.chunks_exact_mut(width.max(1));
            rows.zip(lengths).for_each(|(row, length)| row.rotate_left(length));
        }
        self.is_padded_left = true;
        self.shift_last_positions(width, lengths.clone().map(|length| width - length));
        let step = self.tensors.last().map_or(1, Tensor::step);
        let (width, lengths) = (width * step, lengths.map(|length| length * step));
        match self.tensors.last_mut().map(|tensor| &mut tensor.buffer) {
            Some(Buffer::Bool(values)) => rotate(values, width, lengths),
            Some(Buffer::I8(values)) => rotate(values, width, lengths),
            Some(Buffer::I32(values)) => rotate(values, width, lengths),
            Some(Buffer::I64(values)) => rotate(values, width, lengths),
            Some(Buffer::F32(values)) => rotate(values, width, lengths),
            Some(Buffer::F64(values)) => rotate(values, width, lengths),
            Some(Buffer::U8(_)) | None => {}
        }
    }

    fn pooled_string(&mut self, name: &str) -> String {
        let mut owned = self.spare_names.pop().unwrap_or_default();
        name.clone_into(&mut owned);
        owned
    }

    /// Adds a column of vocabulary ids.
    pub(crate) fn push_vocab_ids(&mut self, name: &str, form: Form, ids: Vec<i32>) {
        self.push(name, form, ids);
        self.set_last_table(Some(VOCAB));
    }

    /// Returns the number of rows recorded in `row_ends` so far.
    pub(crate) fn rows_so_far(&self) -> usize {
        self.row_ends.last().map_or(0, |&end| end)
    }

    /// Expands one value per example to one value per row.
    pub(crate) fn repeat_per_row<T: Element>(
        &mut self,
        values: impl ExactSizeIterator<Item = T>,
    ) -> Result<Vec<T>> {
        let mut spread =
            self.buffer_with_capacity(self.row_ends.last().map_or(values.len(), |&rows| rows))?;
        if self.row_ends.is_empty() {
            spread.extend(values)
        } else {
            values.zip(&self.row_ends).for_each(|(value, &end)| spread.resize(end, value))
        }
        Ok(spread)
    }

    /// Adds the `index` column, sets each column's shape, and widens `i32` columns if required.
    pub(crate) fn finish(&mut self, examples: &[usize]) -> Result<()> {
        let index = self.repeat_per_row(examples.iter().map(|&example| example as i64))?;
        let rows = index.len();
        self.push(INDEX, Form::Scalar, index);
        self.tensors.iter_mut().for_each(|tensor| tensor.set_rows(rows));
        if self.is_wide {
            (0..self.tensors.len()).try_for_each(|column| self.widen(column))?;
        }
        Ok(())
    }

    fn widen(&mut self, column: usize) -> Result<()> {
        let Buffer::I32(narrow) = &mut self.tensors[column].buffer else { return Ok(()) };
        let narrow = std::mem::take(narrow);
        let mut wide = self.buffer_with_capacity(narrow.len())?;
        wide.extend(narrow.iter().map(|&value| i64::from(value)));
        self.tensors[column].buffer = Buffer::I64(wide);
        self.recycle(narrow);
        Ok(())
    }

    /// Marks all examples as repeats by setting `index` to -1.
    pub(crate) fn mark_repeated(&mut self) {
        if let Some(Tensor { buffer: Buffer::I64(index), .. }) = self.tensors.last_mut() {
            index.fill(-1);
        }
    }
}

/// Reserves capacity for `more` values. Returns an error when out of memory, where growing the
/// `Vec` normally would abort.
#[inline]
pub(crate) fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    let bytes = values.len().saturating_add(more).saturating_mul(size_of::<T>());
    values.try_reserve(more).map_err(|_| Error::OutOfMemory { bytes })
}

/// Replaces `values` by `len` copies of `value`.
#[inline]
pub(crate) fn refill<T: Clone>(values: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    values.clear();
    reserve(values, len)?;
    values.resize(len, value);
    Ok(())
}

/// Returns `rows * width`, or an error if that exceeds [`MAX_VALUES`].
#[inline]
pub(crate) fn check_size(rows: usize, width: usize) -> Result<usize> {
    rows.checked_mul(width).filter(|&values| values <= MAX_VALUES).ok_or_else(|| {
        Error::request(format!(
            "a column of {rows} by {width} values exceeds the limit of {MAX_VALUES} values in a \
             batch. Lower the view's max_len, length, n, window, chars or negatives, or a loader's \
             batch size"
        ))
    })
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.tensors).finish()
    }
}
