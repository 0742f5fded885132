//! Reads splits whose shards are fetched into a cache of limited size.
//!
//! A split keeps each shard that a row is borrowed from, and a mapped shard cannot be evicted. So
//! batches are filled from a short-lived copy of the split, and lengths are read from the offsets
//! alone.

use std::sync::Arc;

use super::{Inner, RowSource, Split};
use crate::Result;
use crate::Shard;
use crate::mapping::Shortcuts;
use crate::part::Part;
use crate::row_index::RowIndex;
use crate::source::retry_while_cache_is_full;

impl Split {
    /// Returns whether some rows come from a URL.
    pub fn is_remote(&self) -> bool {
        self.0.is_remote
    }

    /// Returns a copy of this split that has mapped no shard yet.
    ///
    /// A split keeps a shard in the cache for as long as the rows that are borrowed from it may be in use. To
    /// read more rows of a remote dataset than the cache holds, borrow them from one copy after
    /// another. Views and loaders do this for each batch.
    pub fn reopen(&self) -> Self {
        self.reopen_for(&Part::Whole)
    }

    /// Works like [`Self::reopen`]. The copy fetches only this `part` of each remote shard.
    #[doc(hidden)]
    pub fn reopen_for(&self, part: &Part) -> Self {
        let Inner { name, len, tokens, depth, fingerprint, schema, rows, .. } = &*self.0;
        let rows = match rows {
            _ if !self.is_remote() => return self.clone(),
            RowSource::Stored(table, keys) => RowSource::Stored(table.reopen(part), keys.clone()),
            RowSource::Selected(from, rows, sorted) => {
                RowSource::Selected(from.reopen_for(part), rows.clone(), sorted.clone())
            }
            RowSource::Joined(parts, _) => RowSource::Joined(
                parts.iter().map(|split| split.reopen_for(part)).collect(),
                RowIndex::new(parts.iter().map(Self::len)),
            ),
        };
        Self(Arc::new(Inner {
            name: name.clone(),
            len: *len,
            tokens: *tokens,
            depth: *depth,
            fingerprint: *fingerprint,
            schema: schema.clone(),
            rows,
            is_remote: true,
            is_copy: true,
            shortcuts: Shortcuts::disabled(),
            read_ahead: Default::default(),
        }))
    }

    /// Returns whether a shard that this split opens would stay in the cache for long.
    #[inline(always)]
    pub(crate) fn would_pin_shards(&self) -> bool {
        self.0.is_remote && !self.0.is_copy
    }

    /// Calls `read` with a split that keeps its shards only until then. Calls it again if other
    /// readers have left no room in the cache.
    #[doc(hidden)]
    #[inline]
    pub fn with_shards<T>(
        &self,
        part: &Part,
        mut read: impl FnMut(&Self) -> Result<T>,
    ) -> Result<T> {
        if !self.would_pin_shards() {
            return read(self);
        }
        retry_while_cache_is_full(|| {
            let copy = self.reopen_for(part);
            let result = read(&copy);
            let own = if result.is_err() { copy.mapped_bytes() } else { 0 };
            (result, own)
        })
    }

    /// Opens all of the shard that holds `row`, whichever part this copy fetches of the others.
    pub(crate) fn open_whole_shard(&self, row: usize) -> Result<()> {
        let (_, table, row) = self.resolve_row(row)?;
        table.open_whole(table.find(row)?.0)
    }

    /// Returns the size of the whole remote shards that this split has mapped.
    fn mapped_bytes(&self) -> u64 {
        match &self.0.rows {
            RowSource::Stored(table, _) => table.cached_bytes(),
            RowSource::Selected(from, ..) => from.mapped_bytes(),
            RowSource::Joined(parts, _) => parts.iter().map(Self::mapped_bytes).sum(),
        }
    }

    /// Returns the offsets of the shard that holds `row`, and the row's number in that shard.
    fn offsets_of(&self, row: usize) -> Result<(Arc<Shard>, usize)> {
        let (_, table, row) = self.resolve_row(row)?;
        let (number, row) = table.find(row)?;
        Ok((table.offsets(number)?, row))
    }

    /// Does the work of [`Self::value_len`] without fetching the values.
    #[cold]
    pub(super) fn value_len_from_offsets(&self, column: usize, row: usize) -> Result<usize> {
        let (shard, row) = self.offsets_of(row)?;
        shard.value_len(column, row)
    }

    /// Does the work of [`Self::scan`] without fetching the ids.
    #[cold]
    pub(super) fn scan_offsets(
        &self,
        mut row: usize,
        visit: &mut dyn FnMut(usize, usize) -> bool,
    ) -> Result<()> {
        let column = self.ids_column()?;
        while row < self.len() {
            let (shard, first) = self.offsets_of(row)?;
            for in_shard in first..first + self.shard_run(row)?.rows {
                if !visit(row, shard.value_len(column, in_shard)?) {
                    return Ok(());
                }
                row += 1;
            }
        }
        Ok(())
    }
}
