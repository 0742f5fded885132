//! One mapped column of one row group, and how a row is found in it.

use std::ops::Range;
use std::sync::Arc;

use crate::format::layout::{Chunk, Layout};
use crate::format::manifest::{Column, Type};
use crate::mapping::{Mapping, Slice};
use crate::{Ids, Value};

#[derive(Debug)]
pub(crate) enum Array {
    Int32(Slice<i32>),
    Int64(Slice<i64>),
    /// Each string stands behind its 4-byte length, which offsets do not count.
    Text(Offsets, Slice<u8>),
    Lists(Lists),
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

impl Lists {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<Ids<'_>> {
        let span = self.offsets.span(row)?;
        match &self.values {
            ListValues::U8(values) => values.get(span).map(Ids::U8),
            ListValues::U16(values) => values.get(span).map(Ids::U16),
            ListValues::I32(values) => values.get(span).map(Ids::I32),
        }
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
                Some(Offsets { starts: slice(mapping, group.chunks.get(offsets?)?, rows)?, values })
            };
            Some(match column.ty {
                Type::Int32 => Self::Int32(slice(mapping, chunk, rows)?),
                Type::Int64 => Self::Int64(slice(mapping, chunk, rows)?),
                Type::String => Self::Text(
                    offsets()?,
                    slice(mapping, chunk, rows.checked_mul(4)?.checked_add(count)?)?,
                ),
                Type::Int32List => Self::Lists(Lists {
                    offsets: offsets()?,
                    values: match column.width? {
                        1 => ListValues::U8(slice(mapping, chunk, count)?),
                        2 => ListValues::U16(slice(mapping, chunk, count)?),
                        4 => ListValues::I32(slice(mapping, chunk, count)?),
                        _ => return None,
                    },
                }),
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
