//! Looks up a row's shard and row group once, so that each of its columns can be read without
//! another search.

use std::ops::Range;

use super::Split;
use crate::array::{Array, within};
use crate::batch::reserve;
use crate::mapping::Ahead;
use crate::{Error, Result, Shard, Value};

/// A row whose shard and row group are known. The methods take the index of a mapped column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Located<'a> {
    shard: &'a Shard,
    in_shard: usize,
    group: usize,
    pub(super) in_group: usize,
}

impl Split {
    #[inline]
    pub(crate) fn located(&self, row: usize) -> Result<Located<'_>> {
        let (_, table, row) = self.stored(row)?;
        let (shard, in_shard) = table.shard_of(row)?;
        let (group, in_group) = shard.group_of(in_shard)?;
        Ok(Located { shard, in_shard, group, in_group })
    }

    pub(crate) fn all_located(
        &self,
        rows: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Vec<Located<'_>>> {
        let mut all = Vec::new();
        reserve(&mut all, rows.len())?;
        for row in rows {
            all.push(self.located(row)?);
        }
        Ok(all)
    }
}

impl<'a> Located<'a> {
    #[inline(always)]
    pub(super) fn array(&self, column: usize) -> Result<&'a Array> {
        self.shard.array(column, self.group).ok_or_else(|| self.unreadable())
    }

    #[inline]
    pub fn value(&self, column: usize) -> Result<Value<'a>> {
        self.array(column)?.get(self.in_group).ok_or_else(|| self.unreadable())
    }

    /// Returns the items `part` of a list, clamped to the list's length.
    #[inline]
    pub fn part(&self, column: usize, part: Range<usize>) -> Result<Value<'a>> {
        self.array(column)?.part(self.in_group, part).ok_or_else(|| self.unreadable())
    }

    /// Returns the number of numbers or bytes in a value. Reads only offsets.
    #[inline]
    pub fn count(&self, column: usize) -> Result<usize> {
        Ok(self.array(column)?.span(self.in_group).ok_or_else(|| self.unreadable())?.len())
    }

    /// Prefetches what [`Self::value`] reads first: the offsets, or else the value.
    #[inline]
    pub fn ask(&self, column: usize, ahead: Ahead) {
        self.shard
            .array(column, self.group)
            .into_iter()
            .for_each(|array| array.ask(self.in_group, ahead));
    }

    /// Prefetches the numbers or bytes `part` of a value. Returns the length of the whole value.
    #[inline]
    pub fn ask_part(&self, column: usize, part: Range<usize>, ahead: Ahead) -> Result<usize> {
        let array = self.array(column)?;
        let span = array.span(self.in_group).ok_or_else(|| self.unreadable())?;
        array.ask_values(within(span.clone(), part), ahead);
        Ok(span.len())
    }

    #[cold]
    pub fn unreadable(&self) -> Error {
        self.shard.unreadable(self.in_shard)
    }
}
