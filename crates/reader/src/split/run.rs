//! Consecutive rows that lie side by side in the mapping, so that a view need not find each one.

use super::{Rows, Split};
use crate::array::Array;
use crate::mapping::{Ahead, Lists};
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

    /// The ids of row 0.
    #[inline(always)]
    pub fn first_row(&self) -> Option<Ids<'a>> {
        self.lists.get(self.first)
    }

    /// All ids of the row group.
    #[inline(always)]
    pub fn values(&self) -> Ids<'a> {
        self.lists.values.all()
    }

    /// Where `row` starts in [`Self::values`]; for `rows`, where the last ends. On a damaged file,
    /// anywhere. The borders of a row group are known without a look at its offsets.
    #[inline(always)]
    pub fn start(&self, row: usize) -> usize {
        let offsets = &self.lists.offsets;
        let offset = match self.first + row {
            0 => offsets.values.start,
            row => offsets.starts.get(row).map_or(offsets.values.end, |&start| start),
        };
        offset.wrapping_sub(offsets.values.start) as usize
    }

    /// The number of ids in all its rows.
    #[inline(always)]
    pub fn tokens(&self) -> Option<usize> {
        self.values().get(self.start(0)..self.start(self.rows)).map(|ids| ids.len())
    }

    /// The offsets that are read for the first `rows` rows.
    #[inline(always)]
    pub fn offsets(&self, rows: usize) -> &'a [u64] {
        let rest = &self.lists.offsets.starts[self.first..];
        &rest[..rest.len().min(rows.min(self.rows) + 1)]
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

    /// Appends the ids of `rows`, having asked for all their offsets first. `visit` sees each as it
    /// is found.
    #[inline(always)]
    pub(crate) fn gather<'a>(
        &'a self,
        rows: &[usize],
        ahead: Ahead,
        all: &mut Vec<Ids<'a>>,
        mut visit: impl FnMut(Ids<'a>),
    ) -> Result<()> {
        let shortcuts = &self.0.shortcuts;
        for &row in rows {
            match shortcuts.lists(row) {
                Some((lists, row)) => ahead.ask(&lists.offsets.starts[row..row + 2]),
                None => ahead.ask(self.search_run(row)?.offsets(1)),
            }
        }
        let first = all.len();
        all.resize(first + rows.len(), Ids::U8(&[]));
        for (slot, &row) in all[first..].iter_mut().zip(rows) {
            // Not through `ids`, whose result would take a slow detour through memory.
            let mut found = |ids| {
                *slot = ids;
                visit(ids);
            };
            match shortcuts.get(row) {
                Some(ids) => found(ids),
                None => found(self.search(row)?),
            }
        }
        Ok(())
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
        let place = self.place(self.ids_column()?, row)?;
        let Array::Lists(lists) = place.array else { return Err(place.unreadable()) };
        self.0.shortcuts.add(row, row - place.in_array, lists);
        Ok(Run::new(lists, place.in_array))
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
            let (offsets, values) = (&run.lists.offsets, &run.lists.offsets.values);
            let mut start = offsets.starts[run.first];
            let ends = offsets.starts[run.first + 1..].iter().chain([&values.end]);
            if start < values.start {
                return Err(self.unreadable(first));
            }
            for (row, &end) in (first..first + run.rows).zip(ends) {
                if end < start || end > values.end {
                    return Err(self.unreadable(row));
                }
                if !visit(row, (end - start) as usize) {
                    return Ok(());
                }
                start = end;
            }
            first += run.rows;
        }
        Ok(())
    }
}
