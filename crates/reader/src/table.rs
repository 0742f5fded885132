//! A sequence of rows stored in one or more Parquet files, each of which is mapped on first use.

use std::sync::{Arc, OnceLock};

use crate::Error;
use crate::Result;
use crate::Shard;
use crate::Value;
use crate::format::manifest::{self, File};
use crate::once::get_or_init_racy;
use crate::part::Part;
use crate::row_index::RowIndex;
use crate::source::{Source, retry_while_cache_is_full};

/// The slots for open shards are allocated this many at a time, so that a copy of a table with
/// thousands of shards is cheap.
const SLOTS: usize = 64;

type Slots = Box<[OnceLock<Arc<Shard>>; SLOTS]>;

/// Returns the index of the mapped column `name`.
pub(crate) fn column_index(columns: &[manifest::Column], name: &str) -> Result<usize> {
    let found = columns.iter().position(|column| column.mapped && column.name == name);
    found.ok_or_else(|| {
        if columns.iter().all(|column| !column.mapped) {
            return no_mapped_columns_error();
        }
        let mapped = columns.iter().filter(|column| column.mapped);
        Error::not_found("mapped column", name, mapped.map(|column| &column.name[..]))
    })
}

pub(crate) fn no_mapped_columns_error() -> Error {
    Error::request(
        "this dataset has no column that a trainer can read. If it is a compressed export, unpack \
         it with `shardc compile table DATASET -o OUT`",
    )
}

#[derive(Debug)]
pub(crate) struct Table {
    listed: Arc<ListedFiles>,
    shards: Vec<OnceLock<Slots>>,
    /// For a short-lived copy of a remote table, what it fetches of each shard.
    part: Option<Part>,
}

#[derive(Debug)]
struct ListedFiles {
    source: Source,
    columns: Vec<manifest::Column>,
    files: Vec<File>,
    index: RowIndex,
}

impl Table {
    pub(crate) fn new(source: &Source, columns: &[manifest::Column], files: &[File]) -> Self {
        let listed = ListedFiles {
            source: source.clone(),
            columns: columns.to_vec(),
            files: files.to_vec(),
            index: RowIndex::new(files.iter().map(|file| file.rows)),
        };
        Self::unopened(listed.into(), None)
    }

    fn unopened(listed: Arc<ListedFiles>, part: Option<Part>) -> Self {
        let shards = listed.files.chunks(SLOTS).map(|_| OnceLock::new()).collect();
        Self { listed, shards, part }
    }

    /// Returns a copy that has opened no shard, and fetches only this `part` of each.
    pub(crate) fn reopen(&self, part: &Part) -> Self {
        Self::unopened(self.listed.clone(), Some(part.clone()))
    }

    pub(crate) fn len(&self) -> usize {
        self.listed.index.rows()
    }

    /// Returns the value at `row` of a mapped integer column.
    #[inline]
    pub(crate) fn int(&self, column: usize, row: usize) -> Result<i64> {
        let (shard, row) = self.shard_of(row)?;
        match shard.find(column, row).and_then(|(array, row)| array.get(row)) {
            Some(Value::Int(number)) => Ok(number),
            _ => Err(shard.damage_error(row)),
        }
    }

    /// Returns the value at `row` of a mapped string or binary column.
    #[inline]
    pub(crate) fn bytes(&self, column: usize, row: usize) -> Result<&[u8]> {
        let (shard, row) = self.shard_of(row)?;
        let bytes = shard.find(column, row).and_then(|(array, row)| array.bytes(row));
        bytes.ok_or_else(|| shard.damage_error(row))
    }

    /// Returns the shard that holds `row`, and the row's index in that shard.
    #[inline]
    pub(crate) fn shard_of(&self, row: usize) -> Result<(&Shard, usize)> {
        let (number, row) = self.find(row)?;
        Ok((self.shard(number)?, row))
    }

    /// Returns the number of the shard that holds `row`, and the row's index in that shard.
    #[inline]
    pub(crate) fn find(&self, row: usize) -> Result<(usize, usize)> {
        self.listed.index.find(row).ok_or_else(|| Error::out_of_range("row", row, self.len()))
    }

    pub(crate) fn files(&self) -> &[File] {
        &self.listed.files
    }

    #[inline]
    fn opened(&self, number: usize) -> Option<&Arc<Shard>> {
        self.shards[number / SLOTS].get()?[number % SLOTS].get()
    }

    /// Returns the shard of `files()[number]`.
    #[inline]
    pub(crate) fn shard(&self, number: usize) -> Result<&Shard> {
        match self.opened(number) {
            Some(shard) => Ok(shard),
            None => self.open(number, self.part.as_ref().unwrap_or(&Part::Whole)),
        }
    }

    pub(crate) fn first_shard(&self) -> Result<&Shard> {
        if self.files().is_empty() {
            let path = self.listed.source.path().join(manifest::FILE_NAME);
            return Err(Error::damaged(&path, "a split has no shard"));
        }
        self.shard(0)
    }

    /// Opens all of a shard, unless it is open already.
    pub(crate) fn open_whole(&self, number: usize) -> Result<()> {
        self.opened(number).map_or_else(|| self.open(number, &Part::Whole).map(drop), |_| Ok(()))
    }

    /// Returns a shard of which at least the offsets can be read. Does not keep a remote one open.
    pub(crate) fn offsets(&self, number: usize) -> Result<Arc<Shard>> {
        let ListedFiles { source, columns, files, .. } = &*self.listed;
        if source.as_remote().is_none() {
            self.open_whole(number)?;
        }
        let fetch = || source.shard(&files[number], columns, &Part::Offsets);
        self.opened(number).cloned().map_or_else(fetch, Ok)
    }

    /// Returns the size of the remote shards that this table has mapped from the cache.
    pub(crate) fn cached_bytes(&self) -> u64 {
        let is_whole = self.part.as_ref().is_none_or(|part| *part == Part::Whole);
        let is_cached = is_whole && self.listed.source.as_remote().is_some();
        let open = (0..self.files().len()).filter(|&at| is_cached && self.opened(at).is_some());
        open.map(|number| self.files()[number].bytes).sum()
    }

    #[cold]
    fn open(&self, number: usize, part: &Part) -> Result<&Shard> {
        let ListedFiles { source, columns, files, .. } = &*self.listed;
        let open = || source.shard(&files[number], columns, part);
        // Threads that race here each map the file, and all but one mapping are dropped.
        let shard = match self.part {
            // The owner of a copy drops it before it waits for room in the cache.
            Some(_) => open()?,
            None => retry_while_cache_is_full(|| {
                let shard = open();
                let own = if shard.is_err() { self.cached_bytes() } else { 0 };
                (shard, own)
            })?,
        };
        let empty = || Box::new([const { OnceLock::new() }; SLOTS]);
        let slots = get_or_init_racy(&self.shards[number / SLOTS], empty);
        Ok(slots[number % SLOTS].get_or_init(|| shard))
    }
}
