//! Implements `select` and `concat`, which make splits from other splits.

use std::sync::Arc;

use serde_json::json;

use super::{Inner, RowSource, Schema, Split};
use crate::Error;
use crate::Result;
use crate::Shard;
use crate::format::Checksum;
use crate::format::manifest::Column;
use crate::mapping::Shortcuts;
use crate::row_index::RowIndex;

/// The nesting limit of `select`, `concat` and `mix`. Reading and dropping are recursive, and must
/// fit any thread's stack.
const MAX_DEPTH: usize = 200;

/// Returns one more than the greatest of `depths`, or an error if that exceeds [`MAX_DEPTH`].
pub(crate) fn nested_depth(depths: impl IntoIterator<Item = usize>) -> Result<usize> {
    match depths.into_iter().fold(0, usize::max) {
        MAX_DEPTH => Err(Error::request(format!(
            "select, concat and mix can be nested at most {MAX_DEPTH} deep. Pass all rows or \
             parts to one call"
        ))),
        depth => Ok(depth + 1),
    }
}

impl Split {
    /// Returns a split of the given rows, in the given order. A row may appear more than once.
    ///
    /// Row numbers match the column `row`, so the result of a query engine can select them. The
    /// numbers are kept in memory, and each row's length is read.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Result<Self> {
        let columns = self.schema().columns.iter().enumerate();
        let words: Vec<usize> = columns.filter(|(_, c)| c.holds_words()).map(|(i, _)| i).collect();
        let mut chosen = Vec::new();
        let mut tokens = 0;
        let mut count_tokens = |row| {
            words
                .iter()
                .try_for_each(|&column| self.value_len(column, row).map(|n| tokens += n as u64))
        };
        for row in rows {
            if row >= self.len() {
                return Err(Error::out_of_range("row", row, self.len()));
            }
            chosen.push(row);
            if !self.is_remote() {
                count_tokens(row)?;
            }
        }
        if self.is_remote() {
            // In this order, the offsets of each shard are fetched once.
            let mut sorted = chosen.clone();
            sorted.sort_unstable();
            sorted.into_iter().try_for_each(count_tokens)?;
        }
        let numbers = Checksum::of(bytemuck::cast_slice(&chosen));
        Ok(Self(Arc::new(Inner {
            name: self.name().into(),
            len: chosen.len(),
            tokens,
            depth: nested_depth([self.0.depth])?,
            fingerprint: Checksum::of_json(&json!(["select", self.fingerprint(), numbers])),
            schema: self.0.schema.clone(),
            rows: RowSource::Selected(self.clone(), chosen.into(), Arc::default()),
            is_remote: self.is_remote(),
            is_copy: false,
            read_ahead: Default::default(),
            shortcuts: Shortcuts::disabled(),
        })))
    }

    /// Returns the row numbers that were passed to [`select`](Self::select), if that made this
    /// split.
    #[doc(hidden)]
    pub fn selection(&self) -> Option<&[usize]> {
        if let RowSource::Selected(_, rows, _) = &self.0.rows { Some(rows) } else { None }
    }

    /// Returns the first shard of the first underlying stored split, even if this split has no row
    /// in that shard.
    #[doc(hidden)]
    pub fn first_shard(&self) -> Result<&Shard> {
        match &self.0.rows {
            RowSource::Stored(table, _) => table.first_shard(),
            RowSource::Selected(from, ..) => from.first_shard(),
            RowSource::Joined(parts, _) => parts[0].first_shard(),
        }
    }
}

/// Returns a split with the rows of all `splits`, in order.
///
/// The splits must have the same mapped columns, and the same term and role for each id. A view
/// that needs the vocabulary's counts, tree or vectors takes them from the first split.
pub fn concat<'a>(splits: impl IntoIterator<Item = &'a Split>) -> Result<Split> {
    let parts: Vec<Split> = splits.into_iter().cloned().collect();
    let first = parts.first().ok_or_else(|| Error::request("concat needs at least one split"))?;
    for part in &parts[1..] {
        check_compatible(first.schema(), part.schema())?;
    }
    let len = parts.iter().try_fold(0_usize, |sum, part| sum.checked_add(part.len()));
    let len = len.filter(|&len| isize::try_from(len).is_ok());
    let len = len.ok_or_else(|| Error::request("concat has too many rows. Join fewer splits"))?;
    let fingerprints: Vec<_> = parts.iter().map(Split::fingerprint).collect();
    let mut names: Vec<_> = parts.iter().map(Split::name).collect();
    names.dedup();
    let index = RowIndex::new(parts.iter().map(Split::len));
    Ok(Split(Arc::new(Inner {
        name: names.join("+"),
        len,
        tokens: parts.iter().fold(0, |sum, part| part.tokens().saturating_add(sum)),
        depth: nested_depth(parts.iter().map(|part| part.0.depth))?,
        fingerprint: Checksum::of_json(&json!(["concat", fingerprints])),
        schema: first.0.schema.clone(),
        is_remote: parts.iter().any(Split::is_remote),
        is_copy: false,
        rows: RowSource::Joined(parts, index),
        read_ahead: Default::default(),
        shortcuts: Shortcuts::disabled(),
    })))
}

fn check_compatible(first: &Schema, other: &Schema) -> Result<()> {
    fn layout(schema: &Schema) -> (bool, Vec<(usize, Column)>) {
        let mapped = schema.value_columns();
        // Widths may differ, because each row is returned in its own stored width.
        let mapped = mapped.map(|(i, column)| (i, Column { width: None, ..column.storage_only() }));
        (schema.is_export, mapped.collect())
    }
    let coded = first.columns.iter().filter(|column| !column.is_spelling());
    let coded = coded.filter_map(|column| column.table.as_deref());
    let difference = match first.tables.difference(&other.tables, coded, false)? {
        Some(table) => format!("each has its own {table}"),
        None if layout(first) == layout(other) => return Ok(()),
        None => "they have different columns. Compile or export both in the same way".into(),
    };
    let [first, other] = [first, other].map(|schema| schema.source.path().display());
    Err(Error::request(format!("cannot concat {first} and {other}: {difference}")))
}
