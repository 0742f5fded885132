//! The buffers that views fill.

mod merge;
mod scratch;
mod tensor;

use std::fmt;
use std::ops::Range;

use crate::format::manifest::VOCAB;
use crate::{Error, Result};
pub(crate) use scratch::{Pick, Piece, Scratch, Segment, Window};
use tensor::Buffer;
use tensor::sealed::Sealed;
pub use tensor::{Data, Element, Form, Tensor};

/// The column that every batch has last.
const INDEX: &str = "index";
/// Where an example is one row, the column that has the row's number as it is stored.
pub const SOURCE_ROW: &str = "source_row";
/// The most values in a padded or computed column. It turns a slip into an error, where the
/// system would end the process.
const MAX_VALUES: usize = 1 << 28;

/// Named tensors with a row for each example, or for each pair of `skipgram`.
///
/// Make one, and hand it to every call: it keeps the memory of its columns from batch to
/// batch. It may serve any view or loader. After an error it is empty.
#[derive(Default)]
pub struct Batch {
    tensors: Vec<Tensor>,
    /// The rows up to and with each example. Empty if each has one.
    pub(crate) ends: Vec<usize>,
    /// Whether columns of `i32` come as `i64`. A view may make them so itself, which saves a copy.
    pub(crate) is_wide: bool,
    /// The buffers of earlier batches, by the type of their values.
    spare_buffers: [Vec<Buffer>; Buffer::TYPES],
    spare_names: Vec<String>,
    pub(crate) scratch: Scratch,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty batch that has `i64` where others have `i32`, as PyTorch wants indexes.
    pub fn wide() -> Self {
        Self { is_wide: true, ..Self::default() }
    }

    /// Gives away the values of the column with this number, if they are of this type. The batch must
    /// be filled again before that column is read.
    #[doc(hidden)]
    pub fn take_values<T: Element>(&mut self, column: usize) -> Option<Vec<T>> {
        let buffer = &mut self.tensors[column].buffer;
        T::from_buffer(std::mem::replace(buffer, T::into_buffer(Vec::new())))
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.tensors.last().map_or(0, |index| index.shape()[0])
    }

    /// Whether there are no rows. Examples of `skipgram` may yield none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// All columns, in the view's order; `index` is the last.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// The column called `name`.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        self.tensors.iter().find(|tensor| tensor.name == name).ok_or_else(|| {
            let names: Vec<_> = self.tensors.iter().map(Tensor::name).collect();
            Error::request(format!("the batch has no {name:?}; it has: {}", names.join(", ")))
        })
    }

    /// The values of the column called `name`, row after row.
    pub fn values<T: Element>(&self, name: &str) -> Result<&[T]> {
        let buffer = &self.tensor(name)?.buffer;
        T::slice(buffer).ok_or_else(|| {
            Error::request(format!("{name:?} holds {0}. Ask for values::<{0}>", buffer.type_name()))
        })
    }

    /// Where a row lies in the values of the column with this number.
    #[doc(hidden)]
    pub fn span(&self, column: usize, row: usize) -> Range<usize> {
        match self.tensors[column].form {
            Form::Scalar | Form::Offsets => row..row + 1,
            Form::Fixed(width) | Form::Padded(width, _) => row * width..(row + 1) * width,
            Form::Matrix(lines, width) => row * lines * width..(row + 1) * lines * width,
            Form::Ragged => {
                let offsets = i64::slice(&self.tensors[column + 1].buffer).unwrap_or_default();
                offsets[row] as usize..offsets[row + 1] as usize
            }
        }
    }

    pub(crate) fn clear(&mut self) {
        self.ends.clear();
        for tensor in self.tensors.drain(..).rev() {
            self.spare_buffers[tensor.buffer.type_number()].push(tensor.buffer);
            self.spare_names.extend(tensor.table.into_iter().chain([tensor.name]));
        }
    }

    /// An empty buffer, with the memory of an earlier column if there was one.
    pub(crate) fn buffer<T: Element>(&mut self) -> Vec<T> {
        let mut values = self.spare();
        values.clear();
        values
    }

    /// A buffer of `rows` times `width` values, which may be those of an earlier batch.
    pub(crate) fn stale<T: Element + Default>(
        &mut self,
        rows: usize,
        width: usize,
    ) -> Result<Vec<T>> {
        let mut values = self.spare();
        let len = check_size(rows, width)?;
        let more = len.saturating_sub(values.len());
        reserve(&mut values, more)?;
        values.resize(len, T::default());
        Ok(values)
    }

    fn spare<T: Element>(&mut self) -> Vec<T> {
        let spare = &mut self.spare_buffers[T::into_buffer(Vec::new()).type_number()];
        spare.pop().and_then(T::from_buffer).unwrap_or_default()
    }

    /// A buffer of `rows` times `width` values.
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

    /// An empty buffer with room for `len` values.
    pub(crate) fn with_room<T: Element>(&mut self, len: usize) -> Result<Vec<T>> {
        let mut values = self.buffer();
        reserve(&mut values, len)?;
        Ok(values)
    }

    /// Takes out the column called `name`, if there is one.
    pub(crate) fn remove(&mut self, name: &str) {
        self.tensors.retain(|tensor| tensor.name != name);
    }

    /// Keeps the memory of a buffer that did not become a column.
    pub(crate) fn recycle<T: Element>(&mut self, values: Vec<T>) {
        let buffer = T::into_buffer(values);
        self.spare_buffers[buffer.type_number()].push(buffer);
    }

    pub(crate) fn push<T: Element>(&mut self, name: &str, form: Form, values: Vec<T>) {
        let name = self.owned(name);
        self.tensors.push(Tensor::new(name, form, values));
    }

    /// Says whose ids the last column holds.
    pub(crate) fn code_last(&mut self, table: Option<&str>) {
        let table = table.map(|table| self.owned(table));
        if let Some(last) = self.tensors.last_mut() {
            last.table = table;
        }
    }

    fn owned(&mut self, name: &str) -> String {
        let mut owned = self.spare_names.pop().unwrap_or_default();
        name.clone_into(&mut owned);
        owned
    }

    /// Adds a column that holds ids of the vocabulary.
    pub(crate) fn push_words(&mut self, name: &str, form: Form, ids: Vec<i32>) {
        self.push(name, form, ids);
        self.code_last(Some(VOCAB));
    }

    /// The rows that `ends` has so far.
    pub(crate) fn rows_ended(&self) -> usize {
        self.ends.last().map_or(0, |&end| end)
    }

    /// A value for each row, from one for each example.
    pub(crate) fn spread<T: Element>(
        &mut self,
        values: impl ExactSizeIterator<Item = T>,
    ) -> Result<Vec<T>> {
        let mut spread = self.with_room(self.ends.last().map_or(values.len(), |&rows| rows))?;
        match self.ends.is_empty() {
            true => spread.extend(values),
            false => values.zip(&self.ends).for_each(|(value, &end)| spread.resize(end, value)),
        }
        Ok(spread)
    }

    /// Adds the index, and gives each column its shape.
    pub(crate) fn finish(&mut self, examples: &[usize]) -> Result<()> {
        let index = self.spread(examples.iter().map(|&example| example as i64))?;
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
        let mut wide = self.with_room(narrow.len())?;
        wide.extend(narrow.iter().map(|&value| i64::from(value)));
        self.tensors[column].buffer = Buffer::I64(wide);
        self.recycle(narrow);
        Ok(())
    }

    /// Sets the index to -1.
    pub(crate) fn mark_repeated(&mut self) {
        if let Some(Tensor { buffer: Buffer::I64(index), .. }) = self.tensors.last_mut() {
            index.fill(-1);
        }
    }
}

/// Makes room for `more` values. Growing without it would end the process where memory is short.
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

/// The number of values in a column, unless it is too large.
#[inline]
pub(crate) fn check_size(rows: usize, width: usize) -> Result<usize> {
    rows.checked_mul(width).filter(|&values| values <= MAX_VALUES).ok_or_else(|| {
        Error::request(format!(
            "a column of {rows} by {width} is over the limit of {MAX_VALUES} values in a batch. \
             Lower the view's max_len, length, n, window or negatives, or a loader's batch size"
        ))
    })
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.tensors).finish()
    }
}
