//! Lists of ids in a mapped file, with their offsets.

use std::ops::Range;

use super::{PrefetchMode, Slice};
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
    /// The range of the shard's values that this row group holds.
    pub values: Range<u64>,
}

impl Offsets {
    /// Returns the range of the values of `row`, relative to the row group's first value. The
    /// caller must check its bounds.
    #[inline(always)]
    pub(crate) fn span(&self, row: usize) -> Option<Range<usize>> {
        let offsets = self.starts.get(row..self.starts.len().min(row + 2))?;
        let end = offsets.get(1).map_or(self.values.end, |&next| next);
        Some(self.local(*offsets.first()?)..self.local(end))
    }

    /// Converts an offset in the shard to one relative to the row group's first value.
    #[inline(always)]
    pub(crate) fn local(&self, offset: u64) -> usize {
        offset.wrapping_sub(self.values.start) as usize
    }
}

/// Evaluates an expression that gives an optional slice of any width, and wraps that in [`Ids`].
macro_rules! as_ids {
    ($list:expr, $values:ident => $slice:expr) => {
        match $list {
            ListValues::U8($values) => $slice.map(Ids::U8),
            ListValues::U16($values) => $slice.map(Ids::U16),
            ListValues::I32($values) => $slice.map(Ids::I32),
        }
    };
}

/// Evaluates an expression on the [`Slice`] of any width.
macro_rules! any_slice {
    ($list:expr, $values:ident => $body:expr) => {
        match $list {
            ListValues::U8($values) => $body,
            ListValues::U16($values) => $body,
            ListValues::I32($values) => $body,
        }
    };
}

/// Each method forwards to the [`Slice`] method of the same name.
impl ListValues {
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        any_slice!(self, values => values.len())
    }

    #[inline(always)]
    pub(crate) fn get(&self, range: Range<usize>) -> Option<Ids<'_>> {
        as_ids!(self, values => values.get(range))
    }

    #[inline(always)]
    pub(crate) fn get_if_verified(&self, range: Range<usize>) -> Option<Ids<'_>> {
        as_ids!(self, values => values.get_if_verified(range))
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, range: Range<usize>, mode: PrefetchMode) {
        any_slice!(self, values => values.prefetch(range, mode))
    }

    #[inline(always)]
    pub(crate) fn update_all_verified(&self) -> bool {
        any_slice!(self, values => values.update_all_verified())
    }
}
