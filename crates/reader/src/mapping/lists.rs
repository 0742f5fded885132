//! Lists of ids in a mapping, with their offsets.

use std::ops::Range;

use super::Slice;
use crate::Ids;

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
    pub(crate) fn span(&self, row: usize) -> Option<Range<usize>> {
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
