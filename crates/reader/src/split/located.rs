//! Looks up a row's shard and row group once, so that each of its columns can be read without
//! another search.

use std::ops::Range;

use super::Split;
use crate::Error;
use crate::Result;
use crate::Shard;
use crate::Value;
use crate::array::{Array, subrange};
use crate::batch::reserve;
use crate::mapping::PrefetchMode;

/// A row whose shard and row group are known. The methods take the index of a mapped column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LocatedRow<'a> {
    shard: &'a Shard,
    in_shard: usize,
    group: usize,
    pub(super) in_group: usize,
}

impl Split {
    #[inline]
    pub(crate) fn locate_row(&self, row: usize) -> Result<LocatedRow<'_>> {
        let (_, table, row) = self.resolve_row(row)?;
        let (shard, in_shard) = table.shard_of(row)?;
        let (group, in_group) = shard.group_of(in_shard)?;
        Ok(LocatedRow { shard, in_shard, group, in_group })
    }

    pub(crate) fn locate_rows(
        &self,
        rows: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Vec<LocatedRow<'_>>> {
        let mut all = Vec::new();
        reserve(&mut all, rows.len())?;
        for row in rows {
            all.push(self.locate_row(row)?);
        }
        Ok(all)
    }
}

impl<'a> LocatedRow<'a> {
    #[inline(always)]
    pub(super) fn array(&self, column: usize) -> Result<&'a Array> {
        self.shard.array(column, self.group).ok_or_else(|| self.damage_error())
    }

    #[inline]
    pub fn value(&self, column: usize) -> Result<Value<'a>> {
        self.array(column)?.get(self.in_group).ok_or_else(|| self.damage_error())
    }

    /// Returns the items `part` of a list, clamped to the list's length.
    #[inline]
    pub fn part(&self, column: usize, part: Range<usize>) -> Result<Value<'a>> {
        self.array(column)?.part(self.in_group, part).ok_or_else(|| self.damage_error())
    }

    /// Returns the number of numbers or bytes in a value. Reads only offsets.
    #[inline]
    pub fn value_len(&self, column: usize) -> Result<usize> {
        Ok(self.array(column)?.span(self.in_group).ok_or_else(|| self.damage_error())?.len())
    }

    /// Prefetches what [`Self::value`] reads first: the offsets, or else the value.
    #[inline]
    pub fn prefetch(&self, column: usize, mode: PrefetchMode) {
        self.shard
            .array(column, self.group)
            .into_iter()
            .for_each(|array| array.prefetch(self.in_group, mode));
    }

    /// Prefetches the numbers or bytes `part` of a value. Returns the length of the whole value.
    #[inline]
    pub fn prefetch_part(
        &self,
        column: usize,
        part: Range<usize>,
        mode: PrefetchMode,
    ) -> Result<usize> {
        let array = self.array(column)?;
        let span = array.span(self.in_group).ok_or_else(|| self.damage_error())?;
        array.prefetch_values(subrange(span.clone(), part), mode);
        Ok(span.len())
    }

    #[cold]
    pub fn damage_error(&self) -> Error {
        self.shard.damage_error(self.in_shard)
    }
}
