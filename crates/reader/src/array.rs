//! Gives access by row to one mapped column of one row group.

use std::ops::Range;
use std::sync::Arc;

use crate::Value;
use crate::format::layout::{Chunk, Layout};
use crate::format::manifest::{Column, Type};
use crate::mapping::{CheckedFile, ListValues, Lists, Offsets, PrefetchMode, Slice};

#[derive(Debug)]
pub(crate) enum Array {
    /// One number in each row.
    Scalars(Numbers),
    /// Strings or binaries. Each is preceded by its 4-byte length, which the offsets do not count.
    Bytes { offsets: Offsets, bytes: Slice<u8>, is_text: bool },
    /// Lists of int32 that have offsets.
    Lists(Lists),
    /// Lists of other numbers that have offsets.
    Ragged(Offsets, Numbers),
    /// Lists that all have the given length.
    Fixed(usize, Numbers),
}

#[derive(Debug)]
pub(crate) enum Numbers {
    I8(Slice<i8>),
    I32(ListValues),
    I64(Slice<i64>),
    F32(Slice<f32>),
    F64(Slice<f64>),
}

impl Numbers {
    fn new(file: &Arc<CheckedFile>, chunk: &Chunk, column: &Column, len: usize) -> Option<Self> {
        Some(match (column.ty, column.width) {
            (Type::Int8List, Some(1)) => Self::I8(slice(file, chunk, len)?),
            (Type::Int32List, Some(1)) => Self::I32(ListValues::U8(slice(file, chunk, len)?)),
            (Type::Int32List, Some(2)) => Self::I32(ListValues::U16(slice(file, chunk, len)?)),
            (Type::Int32, None) | (Type::Int32List, Some(4)) => {
                Self::I32(ListValues::I32(slice(file, chunk, len)?))
            }
            (Type::Int64, None) | (Type::Int64List, Some(8)) => Self::I64(slice(file, chunk, len)?),
            (Type::Float, None) | (Type::FloatList, Some(4)) => Self::F32(slice(file, chunk, len)?),
            (Type::Double, None) | (Type::DoubleList, Some(8)) => {
                Self::F64(slice(file, chunk, len)?)
            }
            _ => return None,
        })
    }

    #[inline]
    fn scalar(&self, at: usize) -> Option<Value<'_>> {
        Some(match self {
            Self::I32(ListValues::I32(values)) => Value::Int(values.item(at)?.into()),
            Self::I64(values) => Value::Int(values.item(at)?),
            Self::F32(values) => Value::Float(values.item(at)?.into()),
            Self::F64(values) => Value::Float(values.item(at)?),
            Self::I8(_) | Self::I32(_) => return None,
        })
    }

    #[inline]
    fn list(&self, span: Range<usize>) -> Option<Value<'_>> {
        match self {
            Self::I8(values) => values.get(span).map(Value::Int8s),
            Self::I32(values) => values.get(span).map(Value::Ids),
            Self::I64(values) => values.get(span).map(Value::Int64s),
            Self::F32(values) => values.get(span).map(Value::Floats),
            Self::F64(values) => values.get(span).map(Value::Doubles),
        }
    }

    #[inline]
    fn prefetch(&self, span: Range<usize>, mode: PrefetchMode) {
        match self {
            Self::I8(values) => values.prefetch(span, mode),
            Self::I32(values) => values.prefetch(span, mode),
            Self::I64(values) => values.prefetch(span, mode),
            Self::F32(values) => values.prefetch(span, mode),
            Self::F64(values) => values.prefetch(span, mode),
        }
    }
}

/// Returns the positions of the items `part` of the list at `span`, clamped to that list. For
/// example, `1..9` of `10..14` is `11..14`.
#[inline(always)]
pub(crate) fn subrange(span: Range<usize>, part: Range<usize>) -> Range<usize> {
    span.start + part.start.min(span.len())..span.start + part.end.min(span.len())
}

/// For a valid row, a method returns `None` only if the file is damaged or the array is of another
/// kind.
impl Array {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<Value<'_>> {
        match self {
            Self::Scalars(numbers) => numbers.scalar(row),
            Self::Bytes { is_text: false, .. } => self.bytes(row).map(Value::Bytes),
            Self::Bytes { .. } => std::str::from_utf8(self.bytes(row)?).ok().map(Value::Text),
            _ => self.part(row, 0..usize::MAX),
        }
    }

    /// Returns the items `part` of a list. The other items are neither read nor checked.
    #[inline]
    pub(crate) fn part(&self, row: usize, part: Range<usize>) -> Option<Value<'_>> {
        let span = subrange(self.span(row)?, part);
        match self {
            Self::Lists(lists) => lists.values.get(span).map(Value::Ids),
            Self::Ragged(_, numbers) | Self::Fixed(_, numbers) => numbers.list(span),
            Self::Scalars(_) | Self::Bytes { .. } => None,
        }
    }

    /// Returns the bytes of a string or a binary.
    #[inline]
    pub(crate) fn bytes(&self, row: usize) -> Option<&[u8]> {
        let Self::Bytes { bytes, .. } = self else { return None };
        bytes.get(self.span(row)?)
    }

    /// Returns the range of a row's numbers or bytes in the array. Reads only offsets.
    #[inline]
    pub(crate) fn span(&self, row: usize) -> Option<Range<usize>> {
        let (offsets, skipped) = match self {
            Self::Scalars(_) => return Some(row..row + 1),
            Self::Fixed(length, _) => return Some(row * length..(row + 1) * length),
            Self::Bytes { offsets, .. } => (offsets, 4 * (row + 1)),
            Self::Lists(Lists { offsets, .. }) | Self::Ragged(offsets, _) => (offsets, 0),
        };
        let Range { start, end } = offsets.span(row)?;
        let is_inside = start <= end && end <= offsets.local(offsets.values.end);
        is_inside.then(|| start + skipped..end + skipped)
    }

    /// Prefetches what [`Self::get`] reads first: the row's offsets if it has any, otherwise its
    /// values.
    #[inline]
    pub(crate) fn prefetch(&self, row: usize, mode: PrefetchMode) {
        match self {
            Self::Scalars(numbers) => numbers.prefetch(row..row + 1, mode),
            Self::Bytes { offsets, .. }
            | Self::Lists(Lists { offsets, .. })
            | Self::Ragged(offsets, _) => offsets.starts.prefetch(row..row + 2, mode),
            Self::Fixed(length, numbers) => {
                numbers.prefetch(row * length..(row + 1) * length, mode)
            }
        }
    }

    /// Prefetches the values at `span`.
    #[inline]
    pub(crate) fn prefetch_values(&self, span: Range<usize>, mode: PrefetchMode) {
        match self {
            Self::Bytes { bytes, .. } => bytes.prefetch(span, mode),
            Self::Lists(lists) => lists.values.prefetch(span, mode),
            Self::Scalars(numbers) | Self::Ragged(_, numbers) | Self::Fixed(_, numbers) => {
                numbers.prefetch(span, mode)
            }
        }
    }

    /// Returns a column's array for each row group, or no arrays if the column is not mapped.
    /// Returns `None` if the layout does not match the column or the file.
    ///
    /// `number` is the column's index, and `offsets` the index of its offsets column, if any.
    pub(crate) fn for_column(
        file: &Arc<CheckedFile>,
        layout: &Layout,
        column: &Column,
        number: usize,
        offsets: Option<usize>,
    ) -> Option<Vec<Self>> {
        if !column.mapped {
            return Some(Vec::new());
        }
        let mut values_before = 0_u64;
        let arrays = layout.row_groups.iter().map(|group| {
            let chunk = group.chunks.get(number)?;
            let rows = group.rows;
            let count = chunk.array?.values;
            let values = values_before..values_before.checked_add(count as u64)?;
            values_before = values.end;
            let offsets = || {
                let starts = slice(file, group.chunks.get(offsets?)?, rows)?;
                Some(Offsets { starts, values: values.clone() })
            };
            if column.ty.is_number() {
                return Numbers::new(file, chunk, column, rows).map(Self::Scalars);
            } else if column.ty.is_bytes() {
                let bytes = slice(file, chunk, rows.checked_mul(4)?.checked_add(count)?)?;
                let is_text = column.ty == Type::String;
                return Some(Self::Bytes { offsets: offsets()?, bytes, is_text });
            } else if column.length().is_some_and(|n| n.checked_mul(rows) != Some(count)) {
                return None;
            }
            Some(match (Numbers::new(file, chunk, column, count)?, &column.offsets) {
                (numbers, None) => Self::Fixed(column.length()?, numbers),
                (Numbers::I32(values), _) => Self::Lists(Lists { offsets: offsets()?, values }),
                (numbers, _) => Self::Ragged(offsets()?, numbers),
            })
        });
        arrays.collect()
    }
}

/// Returns the values of `chunk`, if it holds `len` values of type `T`.
fn slice<T: bytemuck::Pod>(file: &Arc<CheckedFile>, chunk: &Chunk, len: usize) -> Option<Slice<T>> {
    let start = chunk.array?.start;
    let slice = Slice::new(file, start, len)?;
    // The array must end where its chunk does, except that narrow values are padded to a multiple
    // of eight.
    let spare = chunk.start.checked_add(chunk.bytes)?.checked_sub(start + len * size_of::<T>())?;
    (start >= chunk.start && spare < 8 * size_of::<T>()).then_some(slice)
}
