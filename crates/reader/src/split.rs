//! A named sequence of rows.

use std::path::Path;

use crate::array::Array;
use crate::format::manifest::{self, IDS};
use crate::mapping::Shortcuts;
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
    shortcuts: Shortcuts,
}

impl Split {
    pub(crate) fn new(
        folder: &Path,
        columns: &[manifest::Column],
        entry: &manifest::Split,
    ) -> Self {
        let table = Table::new(folder, columns, &entry.shards);
        let ids = table.position(IDS).ok();
        let shortcuts = Shortcuts::new(table.len());
        let (name, tokens) = (entry.name.clone(), entry.counts.tokens);
        Self { name, tokens, table, ids, shortcuts }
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
        match self.shortcuts.get(row) {
            Some(ids) => Ok(ids),
            None => self.search(row),
        }
    }

    #[cold]
    fn search(&self, row: usize) -> Result<Ids<'_>> {
        let column = self.ids.map_or_else(|| self.table.position(IDS), Ok)?;
        let (shard, in_shard) = self.table.shard_of(row)?;
        let Some((Array::Lists(lists), in_group)) = shard.find(column, in_shard) else {
            return Err(shard.unreadable(in_shard));
        };
        self.shortcuts.add(row, row - in_group, lists);
        lists.get(in_group).ok_or_else(|| shard.unreadable(in_shard))
    }

    /// A mapped column, by name. Plain columns, such as `source`, are for Parquet engines only.
    pub fn column(&self, name: &str) -> Result<Column<'_>> {
        Ok(Column { table: &self.table, position: self.table.position(name)? })
    }
}
