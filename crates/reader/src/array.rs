//! One mapped column of one row group, and how a row is found in it.

use std::ops::Range;
use std::sync::Arc;

use crate::Value;
use crate::format::layout::{Chunk, Layout};
use crate::format::manifest::{Column, Type};
use crate::mapping::{Ahead, ListValues, Lists, Mapping, Offsets, Slice};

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
    fn new(mapping: &Arc<Mapping>, chunk: &Chunk, column: &Column, len: usize) -> Option<Self> {
        Some(match (column.ty, column.width) {
            (Type::Int8List, Some(1)) => Self::I8(slice(mapping, chunk, len)?),
            (Type::Int32List, Some(1)) => Self::I32(ListValues::U8(slice(mapping, chunk, len)?)),
            (Type::Int32List, Some(2)) => Self::I32(ListValues::U16(slice(mapping, chunk, len)?)),
            (Type::Int32, None) | (Type::Int32List, Some(4)) => {
                Self::I32(ListValues::I32(slice(mapping, chunk, len)?))
            }
            (Type::Int64, None) | (Type::Int64List, Some(8)) => {
                Self::I64(slice(mapping, chunk, len)?)
            }
            (Type::Float, None) | (Type::FloatList, Some(4)) => {
                Self::F32(slice(mapping, chunk, len)?)
            }
            (Type::Double, None) | (Type::DoubleList, Some(8)) => {
                Self::F64(slice(mapping, chunk, len)?)
            }
            _ => return None,
        })
    }

    #[inline]
    fn one(&self, at: usize) -> Option<Value<'_>> {
        Some(match self {
            Self::I32(ListValues::I32(values)) => Value::Int((*values.get(at)?).into()),
            Self::I64(values) => Value::Int(*values.get(at)?),
            Self::F32(values) => Value::Float((*values.get(at)?).into()),
            Self::F64(values) => Value::Float(*values.get(at)?),
            Self::I8(_) | Self::I32(_) => return None,
        })
    }

    #[inline]
    fn list(&self, span: Range<usize>) -> Option<Value<'_>> {
        match self {
            Self::I8(values) => values.get(span).map(Value::Int8s),
            Self::I32(values) => values.all().get(span).map(Value::Ids),
            Self::I64(values) => values.get(span).map(Value::Int64s),
            Self::F32(values) => values.get(span).map(Value::Floats),
            Self::F64(values) => values.get(span).map(Value::Doubles),
        }
    }

    #[inline]
    fn ask(&self, span: Range<usize>, ahead: Ahead) {
        self.list(span).inspect(|list| list.ask(ahead));
    }
}

impl Array {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<Value<'_>> {
        match self {
            Self::Scalars(numbers) => numbers.one(row),
            Self::Bytes { is_text: false, .. } => self.bytes(row).map(Value::Bytes),
            Self::Bytes { .. } => std::str::from_utf8(self.bytes(row)?).ok().map(Value::Text),
            Self::Lists(lists) => lists.get(row).map(Value::Ids),
            Self::Ragged(offsets, numbers) => numbers.list(offsets.span(row)?),
            Self::Fixed(length, numbers) => numbers.list(row * length..(row + 1) * length),
        }
    }

    /// A string or a binary.
    #[inline]
    pub(crate) fn bytes(&self, row: usize) -> Option<&[u8]> {
        let Self::Bytes { offsets, bytes, .. } = self else { return None };
        bytes.get(4 * (row + 1)..)?.get(offsets.span(row)?)
    }

    /// Asks for what `get` reads first: the row's offsets if it has any, else its values.
    #[inline]
    pub(crate) fn ask(&self, row: usize, ahead: Ahead) {
        match self {
            Self::Scalars(numbers) => numbers.ask(row..row + 1, ahead),
            Self::Bytes { offsets, .. }
            | Self::Lists(Lists { offsets, .. })
            | Self::Ragged(offsets, _) => ahead.ask_at(&offsets.starts, row, 2),
            Self::Fixed(length, numbers) => numbers.ask(row * length..(row + 1) * length, ahead),
        }
    }

    /// The array of each row group; none if the column is plain. `None` if the layout does not fit
    /// the columns or the file.
    pub(crate) fn of_column(
        mapping: &Arc<Mapping>,
        layout: &Layout,
        columns: &[Column],
        number: usize,
    ) -> Option<Vec<Self>> {
        let column = &columns[number];
        if !column.mapped {
            return Some(Vec::new());
        }
        let offsets = columns.iter().position(|other| column.offsets.as_ref() == Some(&other.name));
        let mut values_before = 0_u64;
        let arrays = layout.row_groups.iter().map(|group| {
            let (chunk, rows) = (group.chunks.get(number)?, group.rows);
            let count = chunk.array?.values;
            let values = values_before..values_before.checked_add(count as u64)?;
            values_before = values.end;
            let offsets = || {
                let starts = slice(mapping, group.chunks.get(offsets?)?, rows)?;
                Some(Offsets { starts, values: values.clone() })
            };
            if column.ty.is_number() {
                return Numbers::new(mapping, chunk, column, rows).map(Self::Scalars);
            } else if column.ty.is_bytes() {
                let bytes = slice(mapping, chunk, rows.checked_mul(4)?.checked_add(count)?)?;
                let is_text = column.ty == Type::String;
                return Some(Self::Bytes { offsets: offsets()?, bytes, is_text });
            } else if column.length().is_some_and(|n| n.checked_mul(rows) != Some(count)) {
                return None;
            }
            Some(match (Numbers::new(mapping, chunk, column, count)?, &column.offsets) {
                (numbers, None) => Self::Fixed(column.length()?, numbers),
                (Numbers::I32(values), _) => Self::Lists(Lists { offsets: offsets()?, values }),
                (numbers, _) => Self::Ragged(offsets()?, numbers),
            })
        });
        arrays.collect()
    }
}

/// The array of `chunk`, if it has `len` values of this type.
fn slice<T: bytemuck::Pod>(mapping: &Arc<Mapping>, chunk: &Chunk, len: usize) -> Option<Slice<T>> {
    let start = chunk.array?.start;
    let slice = Slice::new(mapping, start, len)?;
    // An array ends its chunk, but for the padding of a narrow one to eight values.
    let spare = chunk.start.checked_add(chunk.bytes)?.checked_sub(start + size_of_val(&*slice))?;
    (spare < 8 * size_of::<T>()).then_some(slice)
}
