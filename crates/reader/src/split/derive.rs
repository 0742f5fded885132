//! Splits made from other splits.

use std::sync::{Arc, OnceLock};

use serde_json::json;

use super::{Inner, Rows, Schema, Split};
use crate::format::Checksum;
use crate::format::manifest::Column;
use crate::mapping::Shortcuts;
use crate::row_index::RowIndex;
use crate::{Error, Result, Shard};

/// Reading and dropping are recursive, and must fit any thread's stack.
const MAX_DEPTH: usize = 200;

/// The depth of what is made from parts of these depths.
pub(crate) fn deeper(depths: impl IntoIterator<Item = usize>) -> Result<usize> {
    match depths.into_iter().fold(0, usize::max) {
        MAX_DEPTH => Err(Error::request(format!(
            "select, concat and mix nest at most {MAX_DEPTH} deep. Give all rows or parts to one call"
        ))),
        depth => Ok(depth + 1),
    }
}

impl Split {
    /// A split of these rows, in this order. A row may come more than once.
    ///
    /// The numbers are those of the column `row`, so an engine's result can choose them. They are
    /// kept in memory, and each row's length is read.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Result<Self> {
        let columns = self.schema().columns.iter().enumerate();
        let words: Vec<usize> = columns.filter(|(_, c)| c.holds_words()).map(|(i, _)| i).collect();
        let (mut chosen, mut tokens) = (Vec::new(), 0);
        for row in rows {
            if row >= self.len() {
                return Err(Error::out_of_range("row", row, self.len()));
            }
            chosen.push(row);
            for &column in &words {
                tokens += self.count(column, row)? as u64;
            }
        }
        let numbers = Checksum::of(bytemuck::cast_slice(&chosen));
        Ok(Self(Arc::new(Inner {
            name: self.name().into(),
            len: chosen.len(),
            tokens,
            depth: deeper([self.0.depth])?,
            fingerprint: Checksum::of_json(&json!(["select", self.fingerprint(), numbers])),
            schema: self.0.schema.clone(),
            rows: Rows::Selected(self.clone(), chosen.into(), OnceLock::new()),
            shortcuts: Shortcuts::new(0),
        })))
    }

    /// The rows that [`select`](Self::select) made it from.
    #[doc(hidden)]
    pub fn selection(&self) -> Option<&[usize]> {
        if let Rows::Selected(_, rows, _) = &self.0.rows { Some(rows) } else { None }
    }

    /// The first shard of the first stored split that it comes from, even if it has no row there.
    #[doc(hidden)]
    pub fn first_shard(&self) -> Result<&Shard> {
        match &self.0.rows {
            Rows::Stored(table, _) => table.first_shard(),
            Rows::Selected(from, ..) => from.first_shard(),
            Rows::Joined(parts, _) => parts[0].first_shard(),
        }
    }
}

/// A split of the rows of all `splits`, one after the other.
///
/// They must have the same mapped columns, and the same term and role for each id. Where a view
/// needs the vocabulary's counts, tree or vectors, it takes those of the first.
pub fn concat<'a>(splits: impl IntoIterator<Item = &'a Split>) -> Result<Split> {
    let parts: Vec<Split> = splits.into_iter().cloned().collect();
    let first = parts.first().ok_or_else(|| Error::request("concat needs at least one split"))?;
    for part in &parts[1..] {
        check(first.schema(), part.schema())?;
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
        depth: deeper(parts.iter().map(|part| part.0.depth))?,
        fingerprint: Checksum::of_json(&json!(["concat", fingerprints])),
        schema: first.0.schema.clone(),
        rows: Rows::Joined(parts, index),
        shortcuts: Shortcuts::new(0),
    })))
}

fn check(first: &Schema, other: &Schema) -> Result<()> {
    fn layout(schema: &Schema) -> (bool, Vec<(usize, Column)>) {
        let mapped = schema.columns.iter().enumerate().filter(|(_, column)| column.mapped);
        // Each row is lent in the width that it has.
        let mapped = mapped.map(|(i, column)| (i, Column { width: None, ..column.undescribed() }));
        (schema.is_export, mapped.collect())
    }
    let coded = first.columns.iter().filter_map(|column| column.table.as_deref());
    let difference = match first.tables.difference(&other.tables, coded, false)? {
        Some(table) => format!("each has its own {table}"),
        None if layout(first) == layout(other) => return Ok(()),
        None => "they have different columns. Compile or export both in the same way".into(),
    };
    let [first, other] = [first, other].map(|schema| schema.folder.display());
    Err(Error::request(format!("cannot concat {first} and {other}: {difference}")))
}
