//! Tells which shard each row of a split is stored in, without opening any.

use std::ops::Range;

use super::{RowSource, Split};
use crate::Error;
use crate::Result;
use crate::format::Checksum;
use crate::format::manifest::File;
use crate::source::Remote;
use crate::table::Table;

/// One shard of a stored split.
#[derive(Clone, Debug)]
pub(crate) struct StoredShard {
    split: Split,
    number: usize,
}

/// Consecutive rows of a split that are also consecutive in one shard.
pub(crate) struct ShardRun<'a> {
    stored: &'a Split,
    number: usize,
    pub rows: usize,
    /// The number of ids in the rows, if the manifest tells.
    pub ids: Option<usize>,
}

impl ShardRun<'_> {
    /// Returns a key that is the same for all runs of one shard.
    pub fn key(&self) -> (u64, usize) {
        let Checksum(split) = self.stored.fingerprint();
        (split, self.number)
    }

    pub fn shard(&self) -> StoredShard {
        StoredShard { split: self.stored.clone(), number: self.number }
    }
}

impl StoredShard {
    fn table(&self) -> &Table {
        match &self.split.0.rows {
            RowSource::Stored(table, _) => table,
            _ => unreachable!("a run ends at a stored split"),
        }
    }

    pub fn file(&self) -> &File {
        &self.table().files()[self.number]
    }

    pub fn remote(&self) -> Option<&dyn Remote> {
        self.split.schema().source.as_remote()
    }

    /// Asks the system to read some `bytes` of a local shard into memory.
    pub fn read_ahead(&self, bytes: Range<usize>) {
        super::read_ahead::request(self.table(), self.number, bytes);
    }
}

impl Split {
    /// Returns the run that starts at `row`.
    pub(crate) fn shard_run(&self, row: usize) -> Result<ShardRun<'_>> {
        let out_of_range = || Error::out_of_range("row", row, self.len());
        match &self.0.rows {
            RowSource::Stored(table, _) => {
                let (number, first) = table.find(row)?;
                let File { rows, ids, .. } = table.files()[number];
                let ids = ids.filter(|_| first == 0);
                Ok(ShardRun { stored: self, number, rows: rows - first, ids })
            }
            RowSource::Selected(from, rows, _) => {
                let run = from.shard_run(*rows.get(row).ok_or_else(out_of_range)?)?;
                Ok(ShardRun { rows: 1, ids: None, ..run })
            }
            RowSource::Joined(parts, index) => {
                let (part, row) = index.find(row).ok_or_else(out_of_range)?;
                parts[part].shard_run(row)
            }
        }
    }

    /// Returns the number of ids in `rows`. Reads no offsets of a shard that is wholly among them.
    pub(crate) fn count_ids(&self, rows: Range<usize>) -> Result<usize> {
        let (mut row, mut ids) = (rows.start, 0);
        while row < rows.end {
            let run = self.shard_run(row)?;
            let end = rows.end.min(row + run.rows);
            match run.ids.filter(|_| end == row + run.rows) {
                Some(count) => ids += count,
                None => self.scan(row, |row, len| {
                    ids += len;
                    row + 1 < end
                })?,
            }
            row = end;
        }
        Ok(ids)
    }

    /// Returns whether some rows were chosen by `select`.
    pub(crate) fn has_selection(&self) -> bool {
        match &self.0.rows {
            RowSource::Stored(..) => false,
            RowSource::Selected(..) => true,
            RowSource::Joined(parts, _) => parts.iter().any(Self::has_selection),
        }
    }
}
