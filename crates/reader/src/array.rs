//! One mapped column of one row group, and how a row is found in it.

use std::ops::Range;
use std::sync::Arc;

use crate::format::layout::{Chunk, Layout};
use crate::format::manifest::{Column, Type};
use crate::mapping::{Ahead, Mapping, Slice};
use crate::{Ids, Value};

#[derive(Debug)]
pub(crate) enum Array {
    Int32(Slice<i32>),
    Int64(Slice<i64>),
    /// Each string stands behind its 4-byte length, which offsets do not count.
    Text(Offsets, Slice<u8>),
    Lists(Lists),
    /// Lists that all have this length.
    Fixed(usize, ListValues),
    /// Lists of width 1, whose bytes are signed.
    Int8(Box<Array>),
    /// Lists that all have this length.
    Floats(usize, Slice<f32>),
}

#[derive(Clone, Debug)]
pub(crate) struct Lists {
    pub offsets: Offsets,
    pub values: ListValues,
}

#[derive(Clone, Debug)]
pub(crate) enum ListValues {
    U8(Slice<u8>),
    U16(Slice<u16>),
    I32(Slice<i32>),
}

#[derive(Clone, Debug)]
pub(crate) struct Offsets {
    pub starts: Slice<u64>,
    /// The values of the shard that the row group holds.
    pub values: Range<u64>,
}

impl Offsets {
    /// The values of `row`, counted from the group's first. On a damaged file, any range at all.
    #[inline]
    fn span(&self, row: usize) -> Option<Range<usize>> {
        let start = *self.starts.get(row)?;
        let end = self.starts.get(row + 1).map_or(self.values.end, |&next| next);
        let local = |offset: u64| offset.wrapping_sub(self.values.start) as usize;
        Some(local(start)..local(end))
    }
}

impl ListValues {
    #[inline(always)]
    pub(crate) fn all(&self) -> Ids<'_> {
        match self {
            Self::U8(values) => Ids::U8(values),
            Self::U16(values) => Ids::U16(values),
            Self::I32(values) => Ids::I32(values),
        }
    }
}

impl Lists {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<Ids<'_>> {
        self.values.all().get(self.offsets.span(row)?)
    }
}

impl Array {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<Value<'_>> {
        match self {
            Self::Int32(values) => values.get(row).map(|&value| Value::Int(value.into())),
            Self::Int64(values) => values.get(row).copied().map(Value::Int),
            Self::Text(offsets, bytes) => {
                let span = offsets.span(row)?;
                let text = bytes.get(4 * (row + 1)..)?.get(span)?;
                std::str::from_utf8(text).ok().map(Value::Text)
            }
            Self::Lists(lists) => lists.get(row).map(Value::Ids),
            Self::Fixed(length, values) => {
                values.all().get(row * length..(row + 1) * length).map(Value::Ids)
            }
            Self::Int8(lists) => match lists.get(row)? {
                Value::Ids(Ids::U8(bytes)) => Some(Value::Int8s(bytemuck::cast_slice(bytes))),
                _ => None,
            },
            Self::Floats(length, values) => {
                values.get(row * length..(row + 1) * length).map(Value::Floats)
            }
        }
    }

    /// Asks for what `get` reads first: the row's offsets if it has any, else its values.
    #[inline]
    pub(crate) fn ask(&self, row: usize, ahead: Ahead) {
        match self {
            Self::Int32(values) => ahead.ask_at(values, row, 1),
            Self::Int64(values) => ahead.ask_at(values, row, 1),
            Self::Text(offsets, _) | Self::Lists(Lists { offsets, .. }) => {
                ahead.ask_at(&offsets.starts, row, 2)
            }
            Self::Fixed(length, values) => {
                values.all().ask(row * length..(row + 1) * length, ahead)
            }
            Self::Int8(lists) => lists.ask(row, ahead),
            Self::Floats(length, values) => ahead.ask_at(values, row * length, *length),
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
            let lists = |width| {
                let values = match width {
                    1 => ListValues::U8(slice(mapping, chunk, count)?),
                    2 => ListValues::U16(slice(mapping, chunk, count)?),
                    4 => ListValues::I32(slice(mapping, chunk, count)?),
                    _ => return None,
                };
                match column.length() {
                    Some(n) => (n.checked_mul(rows)? == count).then_some(Self::Fixed(n, values)),
                    None => Some(Self::Lists(Lists { offsets: offsets()?, values })),
                }
            };
            Some(match column.ty {
                Type::Int32 => Self::Int32(slice(mapping, chunk, rows)?),
                Type::Int64 => Self::Int64(slice(mapping, chunk, rows)?),
                Type::String => Self::Text(
                    offsets()?,
                    slice(mapping, chunk, rows.checked_mul(4)?.checked_add(count)?)?,
                ),
                Type::Int32List => lists(column.width?)?,
                Type::Int8List if column.width == Some(1) => Self::Int8(Box::new(lists(1)?)),
                Type::FloatList if column.width == Some(4) => {
                    let length = column.length().filter(|n| n.checked_mul(rows) == Some(count))?;
                    Self::Floats(length, slice(mapping, chunk, count)?)
                }
                Type::Int8List | Type::FloatList | Type::StringList => return None,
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
