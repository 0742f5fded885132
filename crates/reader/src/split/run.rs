//! Consecutive rows that lie side by side in the mapping, so that a view need not find each one.

use std::ops::Range;

use super::{Rows, Split};
use crate::array::{Array, within};
use crate::mapping::{Ahead, ListValues, Lists};
use crate::{Ids, Result};

/// Rows of the column `ids`, numbered from 0. Where a method gives `None`, the file is damaged.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run<'a> {
    lists: &'a Lists,
    first: usize,
    /// At least 1.
    pub rows: usize,
}

impl<'a> Run<'a> {
    #[inline(always)]
    fn new(lists: &'a Lists, first: usize) -> Self {
        Self { lists, first, rows: lists.offsets.starts.len() - first }
    }

    /// All ids of the row group.
    #[inline(always)]
    pub fn values(&self) -> &'a ListValues {
        &self.lists.values
    }

    /// Where row 0 lies in [`Self::values`].
    #[inline(always)]
    pub fn first_span(&self) -> Option<Range<usize>> {
        let span = self.lists.offsets.span(self.first)?;
        (span.start <= span.end && span.end <= self.values().len()).then_some(span)
    }

    /// Where `row` starts in [`Self::values`]; for `rows`, where the last ends. The borders of a row
    /// group are known without a look at its offsets.
    #[inline(always)]
    pub fn start(&self, row: usize) -> Option<usize> {
        let offsets = &self.lists.offsets;
        Some(offsets.local(match self.first + row {
            0 => offsets.values.start,
            row if row == offsets.starts.len() => offsets.values.end,
            row => offsets.starts.item(row)?,
        }))
    }

    /// The number of ids in all its rows.
    #[inline(always)]
    pub fn tokens(&self) -> Option<usize> {
        let end = self.start(self.rows).filter(|&end| end <= self.values().len())?;
        end.checked_sub(self.start(0)?)
    }

    /// The row that holds `place`, if the rows lie end to end with `margin` more places each; and
    /// how many places come before that row.
    pub fn find(&self, place: usize, margin: usize) -> Option<(usize, usize)> {
        let first = self.start(0)?;
        let before =
            |start: usize, row: usize| start.wrapping_sub(first).wrapping_add(row * margin);
        // The search reads unchecked offsets, and its result is confirmed with checked ones.
        let offsets = &self.lists.offsets;
        let guesses = &offsets.starts.unchecked()[self.first..];
        let mut row = 0;
        let mut rows = self.rows;
        while rows > 1 {
            let middle = row + rows / 2;
            row =
                if before(offsets.local(guesses[middle]), middle) <= place { middle } else { row };
            rows -= rows / 2;
        }
        let places = before(self.start(row)?, row)..before(self.start(row + 1)?, row + 1);
        if !places.contains(&place) {
            // This finds the block that misled the search, for the error's message.
            offsets.starts.get(self.first..self.first + self.rows)?;
            return None;
        }
        Some((row, places.start))
    }

    /// Asks for the offsets of the first `rows` rows.
    #[inline(always)]
    pub fn ask_offsets(&self, rows: usize, ahead: Ahead) {
        let starts = &self.lists.offsets.starts;
        let end = starts.len().min(self.first + rows.min(self.rows) + 1);
        match ahead {
            Ahead::Cache => ahead.ask_lines::<3, _>(&starts.unchecked()[self.first..end]),
            Ahead::Disk => starts.ask_disk(self.first..end),
        }
    }

    /// Calls `visit` with each row and where it lies in [`Self::values`], for as long as it returns
    /// true. Returns whether it always did.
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

    /// The checked offsets from the end of `row` on: at least one.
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
    /// The run that starts at `row`. This reads no offset.
    #[inline(always)]
    pub(crate) fn run(&self, row: usize) -> Result<Run<'_>> {
        match self.0.shortcuts.lists(row) {
            Some((lists, first)) => Ok(Run::new(lists, first)),
            None => self.search_run(row),
        }
    }

    /// The array that holds the ids of `row`, and where they lie in it. This reads no id.
    #[inline(always)]
    fn ids_span(&self, row: usize) -> Result<(&ListValues, Range<usize>)> {
        let run = self.run(row)?;
        Ok((run.values(), run.first_span().ok_or_else(|| self.unreadable(row))?))
    }

    /// The number of ids in `row`. This reads none of them.
    #[inline(always)]
    pub(crate) fn ids_len(&self, row: usize) -> Result<usize> {
        match self.0.shortcuts.get(row) {
            Some(ids) => Ok(ids.len()),
            None => Ok(self.ids_span(row)?.1.len()),
        }
    }

    /// The ids `part` of `row`, or as many of them as it has. Only those are checked.
    #[inline(never)]
    pub(crate) fn ids_part(&self, row: usize, part: Range<usize>) -> Result<Ids<'_>> {
        let (values, span) = self.ids_span(row)?;
        let ids = values.get(within(span, part)).ok_or_else(|| self.unreadable(row))?;
        self.0.shortcuts.open_if_checked(row);
        Ok(ids)
    }

    /// Asks for the ids `part` of `row`.
    #[inline(always)]
    pub(crate) fn ask_ids(&self, row: usize, part: Range<usize>, ahead: Ahead) -> Result<()> {
        match self.0.shortcuts.get(row) {
            Some(ids) => {
                ids.ask(part, ahead);
                Ok(())
            }
            None => self.search_and_ask(row, part, ahead),
        }
    }

    #[inline(never)]
    fn search_and_ask(&self, row: usize, part: Range<usize>, ahead: Ahead) -> Result<()> {
        let (values, span) = self.ids_span(row)?;
        values.ask(within(span, part), ahead);
        Ok(())
    }

    /// Asks for the offsets of the ids of `rows`.
    #[inline(always)]
    pub(crate) fn ask_ids_offsets(&self, rows: &[usize], ahead: Ahead) -> Result<()> {
        for &row in rows {
            match self.0.shortcuts.lists(row) {
                Some((lists, row)) if ahead == Ahead::Cache => {
                    ahead.ask(&lists.offsets.starts.unchecked()[row..row + 2])
                }
                _ => self.search_run(row)?.ask_offsets(1, ahead),
            }
        }
        Ok(())
    }

    /// Fills `all` with the ids of `rows`. Of a row that has more than `limit`, the rest may be left
    /// out. Returns the greatest length among them.
    ///
    /// It asks for all offsets, then for all ids, and only then checks any, so that the waits overlap.
    #[inline(always)]
    pub(crate) fn gather<'a>(
        &'a self,
        rows: &[usize],
        limit: usize,
        ahead: Ahead,
        all: &mut Vec<Ids<'a>>,
    ) -> Result<usize> {
        self.ask_ids_offsets(rows, ahead)?;
        crate::batch::refill(all, rows.len(), Ids::U8(&[]))?;
        let mut longest = 0;
        let mut unchecked = Vec::new();
        for (number, (slot, &row)) in all.iter_mut().zip(rows).enumerate() {
            // Not through `ids`, whose result would take a slow detour through memory.
            let len = match self.0.shortcuts.get(row) {
                Some(ids) => {
                    *slot = ids;
                    ids.ask(0..limit, ahead);
                    ids.len()
                }
                None => self.gather_row(row, limit, ahead, slot, || unchecked.push(number))?,
            };
            longest = longest.max(len);
        }
        rows.first().into_iter().for_each(|&row| self.0.shortcuts.open_if_checked(row));
        for number in unchecked {
            all[number] = self.ids_part(rows[number], 0..limit)?;
        }
        Ok(longest)
    }

    /// Asks for the first `limit` ids of a row that has no shortcut, and returns their number. They go
    /// to `slot` if they have passed their check already. If not, it calls `defer`.
    #[inline(never)]
    fn gather_row<'a>(
        &'a self,
        row: usize,
        limit: usize,
        ahead: Ahead,
        slot: &mut Ids<'a>,
        defer: impl FnOnce(),
    ) -> Result<usize> {
        let (values, span) = self.ids_span(row)?;
        let span = within(span, 0..limit);
        values.ask(span.clone(), ahead);
        match values.get_if_passed(span.clone()) {
            Some(ids) => *slot = ids,
            None => defer(),
        }
        Ok(span.len())
    }

    #[inline(never)]
    fn search_run(&self, row: usize) -> Result<Run<'_>> {
        match &self.0.rows {
            Rows::Selected(from, rows, _) if row < rows.len() => {
                return Ok(Run { rows: 1, ..from.run(rows[row])? });
            }
            Rows::Joined(parts, index) => {
                if let Some((part, row)) = index.find(row) {
                    return parts[part].run(row);
                }
            }
            _ => {}
        }
        let column = self.ids_column()?;
        let place = self.located(row)?;
        let Array::Lists(lists) = place.array(column)? else { return Err(place.unreadable()) };
        self.0.shortcuts.add(row, row - place.in_group, lists);
        Ok(Run::new(lists, place.in_group))
    }

    /// Calls `visit` with each row from `first` on and its length, for as long as it returns true.
    #[inline(always)]
    pub(crate) fn scan(
        &self,
        mut first: usize,
        mut visit: impl FnMut(usize, usize) -> bool,
    ) -> Result<()> {
        while first < self.len() {
            let run = self.run(first)?;
            let goes_on = run.scan(
                #[inline(always)]
                |row, span| visit(first + row, span.end - span.start),
            );
            if !goes_on.ok_or_else(|| self.unreadable(first))? {
                break;
            }
            first += run.rows;
        }
        Ok(())
    }

    /// As [`Self::scan`], but without checks. Call it only once `scan` has visited every row.
    #[inline(always)]
    pub(crate) fn scan_again(
        &self,
        mut row: usize,
        mut visit: impl FnMut(usize, usize) -> bool,
    ) -> Result<()> {
        while row < self.len() {
            let Run { lists: Lists { offsets, .. }, first, rows } = self.run(row)?;
            let starts = &offsets.starts.unchecked()[first..];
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
