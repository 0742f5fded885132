//! Defines [`Split`], a named sequence of rows, and resolves its row numbers to shards.

mod derive;
mod lists;
mod located;
mod padding;
mod read_ahead;
mod records;
mod remote;
mod run;
mod shards;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde_json::json;

use crate::Error;
use crate::Ids;
use crate::Result;
use crate::Shard;
use crate::Value;
use crate::Vocab;
use crate::archives::Archives;
use crate::format::Checksum;
use crate::format::manifest::{self, IDS, Manifest, VOCAB};
use crate::mapping::Shortcuts;
use crate::row_index::RowIndex;
use crate::source::Source;
use crate::table::{self, Table};
use crate::term_tables::TermTables;
use read_ahead::ReadAhead;
use records::KeyIndex;

pub use derive::concat;
pub(crate) use derive::nested_depth;
pub use lists::describe_lists;
pub(crate) use located::LocatedRow;
pub use padding::Padding;
pub(crate) use run::Run;
pub(crate) use shards::StoredShard;

/// The rows of one split, such as `train`, in the order of the input; or rows that
/// [`select`](Self::select) and [`concat()`] took from other splits.
///
/// A clone is cheap, shares the mappings, and may outlive its [`Dataset`](crate::Dataset).
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/1"))?;
/// let data = shardc_reader::Dataset::open("text")?;
/// let (train, valid) = (data.split("train")?, data.split("valid")?);
/// let both = shardc_reader::concat([&train.select([3, 1])?, valid])?;
/// assert_eq!(both.len(), 2 + valid.len());
/// assert_eq!(both.ids(0)?.to_vec(), train.ids(3)?.to_vec());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Split(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    name: String,
    len: usize,
    tokens: u64,
    /// The number of `select` and `concat` calls between this split and stored rows.
    depth: usize,
    fingerprint: Checksum,
    schema: Arc<Schema>,
    rows: RowSource,
    is_remote: bool,
    /// Whether this is a short-lived copy of a remote split.
    is_copy: bool,
    /// The fast path to rows. Only a stored split fills it.
    shortcuts: Shortcuts,
    read_ahead: ReadAhead,
}

/// The metadata that all splits of a dataset share.
#[derive(Debug)]
pub(crate) struct Schema {
    pub source: Source,
    pub manifest: Arc<Manifest>,
    /// The columns with their list metadata, cached when a view first needs them.
    described: OnceLock<Arc<[manifest::Column]>>,
    pub is_export: bool,
    pub columns: Vec<manifest::Column>,
    pub tables: TermTables,
    /// The index of the column `ids`, if there is one.
    pub ids: Option<usize>,
    /// The index of the first sequence, if its steps are frames and not ids.
    pub frames: Option<usize>,
    /// The archives that hold the records, if the shards do not.
    pub archives: Option<Archives>,
}

impl Schema {
    /// Returns the index of the sequence that `padded` cuts rows by.
    pub fn first_sequence(&self) -> Option<usize> {
        self.frames.or(self.ids)
    }

    /// Returns the mapped columns that are neither offsets nor spellings, each with its index.
    pub fn value_columns(&self) -> impl Iterator<Item = (usize, &manifest::Column)> {
        let offsets = self.columns.iter().filter_map(|column| column.offsets.as_ref());
        let offsets: HashSet<_> = offsets.collect();
        let is_value =
            move |c: &manifest::Column| c.mapped && !c.is_spelling() && !offsets.contains(&c.name);
        self.columns.iter().enumerate().filter(move |(_, column)| is_value(column))
    }
}

#[derive(Debug)]
enum RowSource {
    Stored(Table, Option<KeyIndex>),
    /// The source split and the selected rows. The last field has the selection's indexes sorted by
    /// source row, and is built at the first key lookup.
    Selected(Split, Arc<[usize]>, Arc<OnceLock<Box<[usize]>>>),
    Joined(Vec<Split>, RowIndex),
}

impl Split {
    pub(crate) fn all(
        source: &Source,
        manifest: &Arc<Manifest>,
        tables: TermTables,
        archives: Option<Archives>,
    ) -> Result<Vec<Self>> {
        let schema = Arc::new(Schema {
            source: source.clone(),
            manifest: manifest.clone(),
            described: OnceLock::new(),
            is_export: manifest.kind == manifest::VIEW,
            columns: manifest.columns.clone(),
            tables,
            ids: manifest.columns.iter().position(|column| column.mapped && column.is_ids()),
            frames: manifest::first_sequence(&manifest.columns)
                .filter(|&first| !manifest.columns[first].is_ids()),
            archives,
        });
        let mut keys = KeyIndex::all(source, manifest)?.into_iter();
        let split = |entry: &manifest::Split| {
            let table = Table::new(source, &manifest.columns, &entry.shards);
            Self(Arc::new(Inner {
                name: entry.name.clone(),
                len: table.len(),
                tokens: entry.counts.tokens,
                depth: 0,
                fingerprint: Checksum::of_json(&json!([
                    manifest.data_fingerprint,
                    entry.name,
                    entry.counts.rows,
                    entry.counts.tokens
                ])),
                schema: schema.clone(),
                is_remote: source.as_remote().is_some(),
                is_copy: false,
                read_ahead: Default::default(),
                shortcuts: Shortcuts::new(table.len()),
                rows: RowSource::Stored(table, keys.next()),
            }))
        };
        Ok(manifest.splits.iter().map(split).collect())
    }

    /// Returns the split's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Returns the number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Returns whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the number of word ids in all rows.
    pub fn tokens(&self) -> u64 {
        self.0.tokens
    }

    /// Returns the word ids of `row`, borrowed from the mapping.
    #[inline(always)]
    pub fn ids(&self, row: usize) -> Result<Ids<'_>> {
        match self.0.shortcuts.get(row) {
            Some(ids) => Ok(ids),
            None => self.ids_slow(row),
        }
    }

    #[cold]
    fn ids_slow(&self, row: usize) -> Result<Ids<'_>> {
        if self.0.schema.is_export {
            let column = self.ids_column()?;
            let location = self.locate_row(row)?;
            return match location.value(column)? {
                Value::Ids(ids) => Ok(ids),
                _ => Err(location.damage_error()),
            };
        }
        self.ids_part(row, 0..usize::MAX)
    }

    /// Returns a mapped column by name. Plain columns, such as `source`, are for Parquet engines
    /// only.
    pub fn column(&self, name: &str) -> Result<Column<'_>> {
        Ok(Column { split: self, position: table::column_index(&self.0.schema.columns, name)? })
    }

    /// Returns the shard that stores `row`, the row's number in that shard, and the shard's
    /// columns.
    #[doc(hidden)]
    pub fn locate(&self, row: usize) -> Result<(&Shard, usize, &[manifest::Column])> {
        let (schema, table, row) = self.resolve_row(row)?;
        table.shard_of(row).map(|(shard, row)| (shard, row, &schema.columns[..]))
    }

    pub(crate) fn schema(&self) -> &Schema {
        &self.0.schema
    }

    pub(crate) fn fingerprint(&self) -> Checksum {
        self.0.fingerprint
    }

    pub(crate) fn vocab(&self) -> Result<&Arc<Vocab>> {
        self.0.schema.tables.get(VOCAB)
    }

    #[inline]
    pub(crate) fn value(&self, column: usize, row: usize) -> Result<Value<'_>> {
        self.locate_row(row)?.value(column)
    }

    /// Returns the number of numbers or bytes in a value. Reads only offsets.
    #[inline]
    pub(crate) fn value_len(&self, column: usize, row: usize) -> Result<usize> {
        if self.would_pin_shards() {
            return self.value_len_from_offsets(column, row);
        }
        self.locate_row(row)?.value_len(column)
    }

    /// Returns whether the split is stored in a dataset, rather than made by `select` or `concat`.
    pub(crate) fn is_stored(&self) -> bool {
        matches!(self.0.rows, RowSource::Stored(..))
    }

    /// Returns the groups of rows within which whole rows are packed: the shards, or runs of a
    /// selection. No group is empty.
    pub(crate) fn packing_groups(&self) -> Vec<Range<usize>> {
        const SELECTED_ROWS: usize = 1 << 20;
        let (sizes, limit) = match &self.0.rows {
            RowSource::Stored(table, _) => {
                (table.files().iter().map(|file| file.rows).collect(), 1 << 31)
            }
            RowSource::Selected(..) => (vec![self.len()], SELECTED_ROWS),
            RowSource::Joined(parts, _) => (
                parts.iter().flat_map(Self::packing_groups).map(|rows| rows.len()).collect(),
                usize::MAX,
            ),
        };
        let mut groups = Vec::new();
        let mut start = 0;
        for size in sizes {
            let end = start + size;
            groups.extend(
                (start..end).step_by(limit).map(|first| first..first + limit.min(end - first)),
            );
            start = end;
        }
        groups
    }

    /// Returns the number of `row` in the split that stores it.
    #[inline]
    pub(crate) fn source_row(&self, row: usize) -> Result<usize> {
        self.resolve_row(row).map(|(.., row)| row)
    }

    /// Returns the error for a row whose ids or offsets are damaged.
    #[cold]
    pub(crate) fn damage_error(&self, row: usize) -> Error {
        self.locate_row(row).map_or_else(|error| error, |location| location.damage_error())
    }

    fn ids_column(&self) -> Result<usize> {
        let schema = self.schema();
        let no_list = |_| {
            Err(Error::request(
                "the column ids is not a list of integers. Read it with Split::column",
            ))
        };
        schema.ids.map_or_else(|| table::column_index(&schema.columns, IDS).and_then(no_list), Ok)
    }

    /// Follows `select` and `concat` down to the schema and the table that store `row`, and returns
    /// them with the row's number in that table.
    #[inline]
    fn resolve_row(&self, mut row: usize) -> Result<(&Schema, &Table, usize)> {
        let mut split = &*self.0;
        loop {
            let out_of_range = || Error::out_of_range("row", row, split.len);
            (split, row) = match &split.rows {
                RowSource::Stored(table, _) => return Ok((&split.schema, table, row)),
                RowSource::Selected(from, rows, _) => {
                    (&*from.0, *rows.get(row).ok_or_else(out_of_range)?)
                }
                RowSource::Joined(parts, index) => {
                    let (part, row) = index.find(row).ok_or_else(out_of_range)?;
                    (&*parts[part].0, row)
                }
            };
        }
    }
}

/// One mapped column of a [`Split`].
#[derive(Clone, Copy, Debug)]
pub struct Column<'a> {
    split: &'a Split,
    position: usize,
}

impl<'a> Column<'a> {
    /// Returns the column's value in `row`.
    pub fn get(&self, row: usize) -> Result<Value<'a>> {
        self.split.value(self.position, row)
    }
}
