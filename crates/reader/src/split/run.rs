//! Reads, scans and prefetches ids in runs of rows that are contiguous in the mapping, so that a
//! view need not look up each row.

use std::ops::Range;

use super::{RowSource, Split};
use crate::Ids;
use crate::Result;
use crate::array::{Array, subrange};
use crate::mapping::{ListValues, Lists, PrefetchMode};

/// Consecutive rows of the column `ids` within one row group, numbered from 0. A method returns
/// `None` if the file is damaged.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run<'a> {
    lists: &'a Lists,
    first: usize,
    /// The number of rows, at least 1.
    pub rows: usize,
}

impl<'a> Run<'a> {
    #[inline(always)]
    fn new(lists: &'a Lists, first: usize) -> Self {
        Self { lists, first, rows: lists.offsets.starts.len() - first }
    }

    /// Returns all ids of the row group.
    #[inline(always)]
    pub fn values(&self) -> &'a ListValues {
        &self.lists.values
    }

    /// Returns the range of row 0 in [`Self::values`].
    #[inline(always)]
    pub fn first_span(&self) -> Option<Range<usize>> {
        let span = self.lists.offsets.span(self.first)?;
        (span.start <= span.end && span.end <= self.values().len()).then_some(span)
    }

    /// Returns where `row` starts in [`Self::values`]; for `row == self.rows`, where the last row
    /// ends. Reads no offset at the boundaries of the row group.
    #[inline(always)]
    pub fn start(&self, row: usize) -> Option<usize> {
        let offsets = &self.lists.offsets;
        Some(offsets.local(match self.first + row {
            0 => offsets.values.start,
            row if row == offsets.starts.len() => offsets.values.end,
            row => offsets.starts.item(row)?,
        }))
    }

    /// Returns the number of ids in all rows of the run.
    #[inline(always)]
    pub fn tokens(&self) -> Option<usize> {
        let end = self.start(self.rows).filter(|&end| end <= self.values().len())?;
        end.checked_sub(self.start(0)?)
    }

    /// Finds the row that holds `position` when the rows are concatenated with `margin` extra ids
    /// each. Returns that row and the position at which it starts.
    pub fn find(&self, position: usize, margin: usize) -> Option<(usize, usize)> {
        let first = self.start(0)?;
        let before =
            |start: usize, row: usize| start.wrapping_sub(first).wrapping_add(row * margin);
        // The search reads unchecked offsets, and its result is confirmed with checked ones.
        let offsets = &self.lists.offsets;
        let guesses = &offsets.starts.unverified()[self.first..];
        let mut row = 0;
        let mut rows = self.rows;
        while rows > 1 {
            let middle = row + rows / 2;
            row = if before(offsets.local(guesses[middle]), middle) <= position {
                middle
            } else {
                row
            };
            rows -= rows / 2;
        }
        let places = before(self.start(row)?, row)..before(self.start(row + 1)?, row + 1);
        if !places.contains(&position) {
            // Verify the offsets, so that the error message can name the block that misled the
            // search.
            offsets.starts.get(self.first..self.first + self.rows)?;
            return None;
        }
        Some((row, places.start))
    }

    /// Prefetches the offsets of the first `rows` rows.
    #[inline(always)]
    pub fn prefetch_offsets(&self, rows: usize, mode: PrefetchMode) {
        let starts = &self.lists.offsets.starts;
        let end = starts.len().min(self.first + rows.min(self.rows) + 1);
        match mode {
            PrefetchMode::Cache => {
                mode.prefetch_lines::<3, _>(&starts.unverified()[self.first..end])
            }
            PrefetchMode::Disk => starts.prefetch_from_disk(self.first..end),
        }
    }

    /// Calls `visit` with each row and its range in [`Self::values`], until `visit` returns false.
    /// Returns whether it always returned true.
    #[inline(always)]
    pub fn scan(&self, mut visit: impl FnMut(usize, Range<usize>) -> bool) -> Option<bool> {
        let offsets = &self.lists.offsets;
        let mut known = offsets.starts.get_from(self.first)?;
        let mut start = offsets.local(*known.split_off_first()?);
        let len = offsets.local(offsets.values.end);
        for row in 0..self.rows {
            if known.is_empty() {
                known = self.offsets_after(row)?;
            }
            let end = offsets.local(*known.split_off_first()?);
            if end < start || end > len {
                return None;
            } else if !visit(row, start..end) {
                return Some(false);
            }
            start = end;
        }
        Some(true)
    }

    /// Returns at least one verified offset, starting with the end of `row`.
    #[cold]
    fn offsets_after(&self, row: usize) -> Option<&'a [u64]> {
        let offsets = &self.lists.offsets;
        match self.first + row + 1 {
            next if next < offsets.starts.len() => offsets.starts.get_from(next),
            _ => Some(std::slice::from_ref(&offsets.values.end)),
        }
    }
}

impl Split {
    /// Returns the run that starts at `row`. Reads no offsets.
    #[inline(always)]
    pub(crate) fn run(&self, row: usize) -> Result<Run<'_>> {
        match self.0.shortcuts.lists(row) {
            Some((lists, first)) => Ok(Run::new(lists, first)),
            None => self.run_slow(row),
        }
    }

    /// Returns the array that holds the ids of `row`, and their range in it. Reads no ids.
    #[inline(always)]
    fn ids_span(&self, row: usize) -> Result<(&ListValues, Range<usize>)> {
        let run = self.run(row)?;
        Ok((run.values(), run.first_span().ok_or_else(|| self.damage_error(row))?))
    }

    /// Returns the number of ids in `row`, without reading them.
    #[inline(always)]
    pub(crate) fn ids_len(&self, row: usize) -> Result<usize> {
        match self.0.shortcuts.get(row) {
            Some(ids) => Ok(ids.len()),
            None if self.would_pin_shards() => self.value_len_from_offsets(self.ids_column()?, row),
            None => Ok(self.ids_span(row)?.1.len()),
        }
    }

    /// Returns the ids `part` of `row`, clamped to the row's length. Verifies only those ids.
    #[inline(never)]
    pub(crate) fn ids_part(&self, row: usize, part: Range<usize>) -> Result<Ids<'_>> {
        let (values, span) = self.ids_span(row)?;
        let ids = values.get(subrange(span, part)).ok_or_else(|| self.damage_error(row))?;
        self.0.shortcuts.enable_if_verified(row);
        Ok(ids)
    }

    /// Prefetches the ids `part` of `row`.
    #[inline(always)]
    pub(crate) fn prefetch_ids(
        &self,
        row: usize,
        part: Range<usize>,
        mode: PrefetchMode,
    ) -> Result<()> {
        match self.0.shortcuts.get(row) {
            Some(ids) => {
                ids.prefetch(part, mode);
                Ok(())
            }
            None => self.prefetch_ids_slow(row, part, mode),
        }
    }

    #[inline(never)]
    fn prefetch_ids_slow(&self, row: usize, part: Range<usize>, mode: PrefetchMode) -> Result<()> {
        let (values, span) = self.ids_span(row)?;
        values.prefetch(subrange(span, part), mode);
        Ok(())
    }

    /// Prefetches the offsets of the ids of `rows`.
    #[inline(always)]
    pub(crate) fn prefetch_ids_offsets(&self, rows: &[usize], mode: PrefetchMode) -> Result<()> {
        for &row in rows {
            match self.0.shortcuts.lists(row) {
                Some((lists, row)) if mode == PrefetchMode::Cache => {
                    mode.prefetch(&lists.offsets.starts.unverified()[row..row + 2])
                }
                _ => self.run_slow(row)?.prefetch_offsets(1, mode),
            }
        }
        Ok(())
    }

    /// Fills `all` with the ids of `rows`, and returns the greatest length among them. A row longer
    /// than `limit` may be truncated to `limit`.
    ///
    /// Prefetches all offsets, then all ids, and only then verifies any, so that the waits overlap.
    /// Without `PREFETCH_IDS`, the caller prefetches the ids that are in memory.
    #[inline(always)]
    pub(crate) fn gather<'a, const PREFETCH_IDS: bool>(
        &'a self,
        rows: &[usize],
        limit: usize,
        mode: PrefetchMode,
        all: &mut Vec<Ids<'a>>,
    ) -> Result<usize> {
        self.prefetch_ids_offsets(rows, mode)?;
        crate::batch::refill(all, rows.len(), Ids::U8(&[]))?;
        let mut longest = 0;
        let mut unchecked = Vec::new();
        for (number, (slot, &row)) in all.iter_mut().zip(rows).enumerate() {
            // Avoid `Self::ids`, whose `Result` would take a slow detour through memory.
            let len = match self.0.shortcuts.get(row) {
                Some(ids) => {
                    *slot = ids;
                    if PREFETCH_IDS || mode == PrefetchMode::Disk {
                        ids.prefetch(0..limit, mode);
                    }
                    ids.len()
                }
                None => self.gather_row(row, limit, mode, slot, || unchecked.push(number))?,
            };
            longest = longest.max(len);
        }
        rows.first().into_iter().for_each(|&row| self.0.shortcuts.enable_if_verified(row));
        for number in unchecked {
            all[number] = self.ids_part(rows[number], 0..limit)?;
        }
        Ok(longest)
    }

    /// Prefetches the first `limit` ids of a row that has no shortcut, and returns their number.
    /// Stores them in `slot` if they are verified already, and otherwise calls `defer`.
    #[inline(never)]
    fn gather_row<'a>(
        &'a self,
        row: usize,
        limit: usize,
        mode: PrefetchMode,
        slot: &mut Ids<'a>,
        defer: impl FnOnce(),
    ) -> Result<usize> {
        let (values, span) = self.ids_span(row)?;
        let span = subrange(span, 0..limit);
        values.prefetch(span.clone(), mode);
        match values.get_if_verified(span.clone()) {
            Some(ids) => *slot = ids,
            None => defer(),
        }
        Ok(span.len())
    }

    #[inline(never)]
    fn run_slow(&self, row: usize) -> Result<Run<'_>> {
        match &self.0.rows {
            RowSource::Selected(from, rows, _) if row < rows.len() => {
                return Ok(Run { rows: 1, ..from.run(rows[row])? });
            }
            RowSource::Joined(parts, index) => {
                if let Some((part, row)) = index.find(row) {
                    return parts[part].run(row);
                }
            }
            _ => {}
        }
        let column = self.ids_column()?;
        let location = self.locate_row(row)?;
        let Array::Lists(lists) = location.array(column)? else {
            return Err(location.damage_error());
        };
        self.0.shortcuts.add(row, row - location.in_group, lists);
        Ok(Run::new(lists, location.in_group))
    }

    /// Calls `visit` with each row from `first` on and its length, until `visit` returns false.
    #[inline(always)]
    pub(crate) fn scan(
        &self,
        mut first: usize,
        mut visit: impl FnMut(usize, usize) -> bool,
    ) -> Result<()> {
        if self.would_pin_shards() {
            return self.scan_offsets(first, &mut visit);
        }
        while first < self.len() {
            let run = self.run(first)?;
            let goes_on = run.scan(
                #[inline(always)]
                |row, span| visit(first + row, span.end - span.start),
            );
            if !goes_on.ok_or_else(|| self.damage_error(first))? {
                break;
            }
            first += run.rows;
        }
        Ok(())
    }

    /// Calls `visit` with each of `rows` and its length, and releases the pages that this maps.
    ///
    /// The system maps up to 2 MiB around each row group's offsets, so the memory of a process that
    /// scans a large split would otherwise seem to grow by gigabytes.
    pub(crate) fn scan_and_release(
        &self,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, usize) -> Result<()>,
    ) -> Result<()> {
        const IDS_BETWEEN_RELEASES: usize = 1 << 23;
        // Ask for just the offsets, or the system would read ahead through the ids around them.
        let mut row = rows.start;
        while row < rows.end && self.selection().is_none() && !self.is_remote() {
            let run = self.run(row)?;
            run.prefetch_offsets(usize::MAX, PrefetchMode::Disk);
            row += run.rows;
        }
        let mut ids = 0;
        let mut result = Ok(());
        self.scan(rows.start, |row, len| {
            ids += len;
            result = visit(row, len);
            if (ids >= IDS_BETWEEN_RELEASES || row + 1 == rows.end)
                && !self.is_remote()
                && let Ok((shard, ..)) = self.locate(row)
            {
                shard.release_pages();
                ids = 0;
            }
            row + 1 < rows.end && result.is_ok()
        })?;
        result
    }

    /// Works like [`Self::scan`], but verifies nothing. Call it only after `scan` has visited every
    /// row.
    #[inline(always)]
    pub(crate) fn scan_unchecked(
        &self,
        mut row: usize,
        mut visit: impl FnMut(usize, usize) -> bool,
    ) -> Result<()> {
        while row < self.len() {
            let Run { lists: Lists { offsets, .. }, first, rows } = self.run(row)?;
            let starts = &offsets.starts.unverified()[first..];
            let mut start = starts[0];
            for (row, &end) in
                (row..row + rows).zip(starts[1..].iter().chain([&offsets.values.end]))
            {
                if !visit(row, (end - start) as usize) {
                    return Ok(());
                }
                start = end;
            }
            row += rows;
        }
        Ok(())
    }
}
