//! Finds the shard or row group that holds a row.

/// An index over consecutive runs of rows, with a table of hints that point close to any row's run.
///
/// A binary search would put a chain of dependent loads before every row's own cache misses.
#[derive(Debug)]
pub(crate) struct RowIndex {
    /// The first row of each run, followed by the total number of rows.
    starts: Vec<usize>,
    /// For each `i`, the run that holds row `i << shift`.
    hints: Vec<u32>,
    shift: u32,
}

impl RowIndex {
    /// Builds the index from the runs' lengths, whose sum must not overflow.
    pub(crate) fn new(lengths: impl Iterator<Item = usize>) -> Self {
        let mut starts = vec![0];
        let mut rows = 0;
        for length in lengths {
            rows += length;
            starts.push(rows);
        }
        let shift = (rows / (32 * starts.len())).max(1).ilog2();
        let run_of = |row| starts.partition_point(|&start| start <= row) as u32 - 1;
        let hints = (0..rows).step_by(1 << shift).map(run_of).collect();
        Self { starts, hints, shift }
    }

    pub(crate) fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// Returns the first row of the run with this number, or the number of rows after the last run.
    pub(crate) fn start(&self, number: usize) -> usize {
        self.starts[number]
    }

    /// Returns the rows of the run with this number.
    #[inline]
    pub(crate) fn run(&self, number: usize) -> std::ops::Range<usize> {
        self.starts[number]..self.starts[number + 1]
    }

    /// Returns the run that holds `row`, and the row's index in that run.
    #[inline]
    pub(crate) fn find(&self, row: usize) -> Option<(usize, usize)> {
        let mut run = *self.hints.get(row >> self.shift)? as usize;
        while *self.starts.get(run + 1)? <= row {
            run += 1;
        }
        Some((run, row - self.starts[run]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_every_row_among_uneven_and_empty_runs() {
        for lengths in [&[][..], &[0], &[1], &[0, 5000, 0, 0, 1, 1, 777, 0], &[3; 100]] {
            let index = RowIndex::new(lengths.iter().copied());
            let runs = lengths.iter().enumerate();
            let places: Vec<_> = runs.flat_map(|(run, &n)| (0..n).map(move |i| (run, i))).collect();
            assert_eq!(index.rows(), places.len());
            for row in (0..places.len() + 70).chain([usize::MAX]) {
                assert_eq!(index.find(row), places.get(row).copied());
            }
        }
    }
}
