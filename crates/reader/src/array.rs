//! One mapped column of one row group, and how a row is found in it.

use std::ops::Range;
use std::sync::Arc;

use crate::Value;
use crate::format::layout::{Chunk, Layout};
use crate::format::manifest::{Column, Type};
use crate::mapping::{Ahead, CheckedFile, ListValues, Lists, Offsets, Slice};

#[derive(Debug)]
pub(crate) enum Array {
    /// One in each row.
    Scalars(Numbers),
    /// Each string or binary stands behind its 4-byte length, which offsets do not count.
    Bytes { offsets: Offsets, bytes: Slice<u8>, is_text: bool },
    /// Lists of int32 that have offsets.
    Lists(Lists),
    /// Other lists that have offsets.
    Ragged(Offsets, Numbers),
    /// Lists that all have this length.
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
    fn one(&self, at: usize) -> Option<Value<'_>> {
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
    fn ask(&self, span: Range<usize>, ahead: Ahead) {
        match self {
            Self::I8(values) => values.ask(span, ahead),
            Self::I32(values) => values.ask(span, ahead),
            Self::I64(values) => values.ask(span, ahead),
            Self::F32(values) => values.ask(span, ahead),
            Self::F64(values) => values.ask(span, ahead),
        }
    }
}

/// The items `part` of the list at `span`, or as many of them as it has.
#[inline(always)]
pub(crate) fn within(span: Range<usize>, part: Range<usize>) -> Range<usize> {
    span.start + part.start.min(span.len())..span.start + part.end.min(span.len())
}

/// Where a method gives `None`, the file is damaged.
impl Array {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<Value<'_>> {
        match self {
            Self::Scalars(numbers) => numbers.one(row),
            Self::Bytes { is_text: false, .. } => self.bytes(row).map(Value::Bytes),
            Self::Bytes { .. } => std::str::from_utf8(self.bytes(row)?).ok().map(Value::Text),
            _ => self.part(row, 0..usize::MAX),
        }
    }

    /// Some items of a list. The others are neither read nor checked.
    #[inline]
    pub(crate) fn part(&self, row: usize, part: Range<usize>) -> Option<Value<'_>> {
        let span = within(self.span(row)?, part);
        match self {
            Self::Lists(lists) => lists.values.get(span).map(Value::Ids),
            Self::Ragged(_, numbers) | Self::Fixed(_, numbers) => numbers.list(span),
            Self::Scalars(_) | Self::Bytes { .. } => None,
        }
    }

    /// A string or a binary.
    #[inline]
    pub(crate) fn bytes(&self, row: usize) -> Option<&[u8]> {
        let Self::Bytes { bytes, .. } = self else { return None };
        bytes.get(self.span(row)?)
    }

    /// Where the numbers or bytes of a row lie in the array. This reads only offsets.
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

    /// Asks for what `get` reads first: the row's offsets if it has any, else its values.
    #[inline]
    pub(crate) fn ask(&self, row: usize, ahead: Ahead) {
        match self {
            Self::Scalars(numbers) => numbers.ask(row..row + 1, ahead),
            Self::Bytes { offsets, .. }
            | Self::Lists(Lists { offsets, .. })
            | Self::Ragged(offsets, _) => offsets.starts.ask(row..row + 2, ahead),
            Self::Fixed(length, numbers) => numbers.ask(row * length..(row + 1) * length, ahead),
        }
    }

    /// Asks for the values at `span`.
    #[inline]
    pub(crate) fn ask_values(&self, span: Range<usize>, ahead: Ahead) {
        match self {
            Self::Bytes { bytes, .. } => bytes.ask(span, ahead),
            Self::Lists(lists) => lists.values.ask(span, ahead),
            Self::Scalars(numbers) | Self::Ragged(_, numbers) | Self::Fixed(_, numbers) => {
                numbers.ask(span, ahead)
            }
        }
    }

    /// The array of each row group; none if the column is plain. `None` if the layout does not fit
    /// the columns or the file. `offsets` is the number of the column's offsets, if it has any.
    pub(crate) fn of_column(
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
            let (chunk, rows) = (group.chunks.get(number)?, group.rows);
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

/// The array of `chunk`, if it has `len` values of this type.
fn slice<T: bytemuck::Pod>(file: &Arc<CheckedFile>, chunk: &Chunk, len: usize) -> Option<Slice<T>> {
    let start = chunk.array?.start;
    let slice = Slice::new(file, start, len)?;
    // An array ends its chunk, but for the padding of a narrow one to eight values.
    let spare = chunk.start.checked_add(chunk.bytes)?.checked_sub(start + len * size_of::<T>())?;
    (start >= chunk.start && spare < 8 * size_of::<T>()).then_some(slice)
}
