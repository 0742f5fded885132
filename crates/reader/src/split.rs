//! A named sequence of rows.

use std::path::Path;

use crate::format::manifest::{self, IDS};
use crate::table::{Column, Table};
use crate::{Ids, Result};

/// The rows of one split, such as `train`, in the order of the input.
#[derive(Debug)]
pub struct Split {
    name: String,
    tokens: u64,
    table: Table,
    /// The number of the column `ids`, if there is one.
    ids: Option<usize>,
}

impl Split {
    pub(crate) fn new(
        folder: &Path,
        columns: &[manifest::Column],
        entry: &manifest::Split,
    ) -> Self {
        let table = Table::new(folder, columns, &entry.shards);
        let ids = table.position(IDS).ok();
        Self { name: entry.name.clone(), tokens: entry.counts.tokens, table, ids }
    }

    /// The split's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of ids in all rows.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// The word ids of `row`, borrowed from the mapping.
    #[inline(always)]
    pub fn ids(&self, row: usize) -> Result<Ids<'_>> {
        match self.ids.and_then(|column| self.table.mapped_ids(column, row)) {
            Some(ids) => Ok(ids),
            None => self.map_ids(row),
        }
    }

    /// Maps the row's shard, or finds out what is wrong.
    #[cold]
    fn map_ids(&self, row: usize) -> Result<Ids<'_>> {
        let column = self.table.position(IDS)?;
        let (shard, row) = self.table.shard_of(row)?;
        shard.ids(column, row).ok_or_else(|| shard.unreadable(row))
    }

    /// A mapped column, by name. Plain columns, such as `source`, are for Parquet engines only.
    pub fn column(&self, name: &str) -> Result<Column<'_>> {
        Ok(Column { table: &self.table, position: self.table.position(name)? })
    }
}
