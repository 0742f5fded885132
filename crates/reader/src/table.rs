//! A sequence of rows stored in one or more Parquet files, each of which is mapped on first use.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::Error;
use crate::Result;
use crate::Shard;
use crate::Value;
use crate::format::manifest::{self, File};
use crate::row_index::RowIndex;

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
    folder: PathBuf,
    columns: Vec<manifest::Column>,
    files: Vec<File>,
    shards: Vec<OnceLock<Shard>>,
    index: RowIndex,
}

impl Table {
    pub(crate) fn new(folder: &Path, columns: &[manifest::Column], files: &[File]) -> Self {
        Self {
            folder: folder.into(),
            columns: columns.to_vec(),
            files: files.to_vec(),
            shards: files.iter().map(|_| OnceLock::new()).collect(),
            index: RowIndex::new(files.iter().map(|file| file.rows)),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.index.rows()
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
        let out_of_range = || Error::out_of_range("row", row, self.len());
        let (number, row) = self.index.find(row).ok_or_else(out_of_range)?;
        Ok((self.shard(number)?, row))
    }

    pub(crate) fn files(&self) -> &[File] {
        &self.files
    }

    /// Returns the shard of `files()[number]`.
    #[inline]
    pub(crate) fn shard(&self, number: usize) -> Result<&Shard> {
        self.shards[number].get().map_or_else(|| self.open(number), Ok)
    }

    pub(crate) fn first_shard(&self) -> Result<&Shard> {
        let none =
            || Error::damaged(&self.folder.join(manifest::FILE_NAME), "a split has no shard");
        self.shards.first().ok_or_else(none)?.get().map_or_else(|| self.open(0), Ok)
    }

    #[cold]
    fn open(&self, number: usize) -> Result<&Shard> {
        // Threads that race here each map the file, and all but one mapping are dropped.
        let shard = Shard::open(&self.folder, &self.files[number], &self.columns)?;
        Ok(self.shards[number].get_or_init(|| shard))
    }
}
