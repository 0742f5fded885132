//! Consecutive rows that lie side by side in the mapping, so that a view need not find each one.

use super::{Rows, Split};
use crate::array::{Array, Lists};
use crate::mapping::Ahead;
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

    #[inline(always)]
    pub fn ids(&self, row: usize) -> Option<Ids<'a>> {
        self.lists.get(self.first + row)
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

    /// The number of ids in the rows before `row`.
    #[inline(always)]
    pub fn tokens_before(&self, row: usize) -> Option<usize> {
        self.values().get(self.start(0)..self.start(row)).map(|ids| ids.len())
    }

    /// Asks for the offsets of the first `rows` rows.
    #[inline(always)]
    pub fn ask(&self, rows: usize, ahead: Ahead) {
        ahead.ask_at(&self.lists.offsets.starts, self.first, rows.min(self.rows) + 1);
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

    #[inline(never)]
    fn search_run(&self, row: usize) -> Result<Run<'_>> {
        match &self.0.rows {
            Rows::Selected(from, rows) if row < rows.len() => {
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
            let (offsets, values) = (&run.lists.offsets, run.values().len());
            for row in 0..run.rows {
                let span = offsets.span(run.first + row);
                let Some(span) = span.filter(|span| span.start <= span.end && span.end <= values)
                else {
                    return Err(self.unreadable(first + row));
                };
                if !visit(first + row, span.end - span.start) {
                    return Ok(());
                }
            }
            first += run.rows;
        }
        Ok(())
    }
}
