//! Reads the records of an `--index-only` dataset from the archives that still hold them.
//!
//! Other programs own those files, so each read checks the archive's size and the record's
//! checksum.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::Error;
use crate::Result;
use crate::format::Checksum;
use crate::format::lattice::{ARCHIVE, ARCHIVE_OFFSET, CHECKSUM, SIZE};
use crate::format::manifest::Manifest;
use crate::mapping::Mapping;
use crate::once;
use crate::source::Source;
use crate::table::{Table, column_index};

#[derive(Debug)]
pub(crate) struct Archives {
    root: PathBuf,
    table: Table,
    /// The indexes of the columns of `table` that hold each archive's name and size.
    table_columns: [usize; 2],
    /// The indexes of the shard columns that hold a record's archive, offset, size and checksum.
    pub columns: [usize; 4],
    /// A slot for each archive. Allocated only after a read of `table` has validated its row count.
    opened: OnceLock<Box<[OnceLock<Archive>]>>,
}

#[derive(Debug)]
struct Archive {
    path: PathBuf,
    mapping: Mapping,
}

impl Archives {
    /// Returns `None` if the dataset stores its records in its own shards.
    pub fn new(
        source: &Source,
        manifest: &Manifest,
        root: Option<PathBuf>,
    ) -> Result<Option<Self>> {
        let Some(relative_path) = &manifest.archive_folder else { return Ok(None) };
        let missing = || Error::not_found("table", ARCHIVE, manifest.tables.keys().map(|t| &t[..]));
        let entry = manifest.tables.get(ARCHIVE).ok_or_else(missing)?;
        let column = |name| column_index(&manifest.columns, name);
        let root = root.unwrap_or_else(|| source.path().join(relative_path));
        Ok(Some(Self {
            // Canonicalise, so that the path does not lead through the dataset's folder, which a
            // build may replace.
            root: root.canonicalize().unwrap_or(root),
            table: Table::new(source, &entry.columns, std::slice::from_ref(&entry.file)),
            table_columns: [
                column_index(&entry.columns, "term")?,
                column_index(&entry.columns, SIZE)?,
            ],
            columns: [column(ARCHIVE)?, column(ARCHIVE_OFFSET)?, column(SIZE)?, column(CHECKSUM)?],
            opened: OnceLock::new(),
        }))
    }

    /// Returns the record that `row` of `shards` points to.
    pub fn record(&self, shards: &Table, row: usize) -> Result<&[u8]> {
        let [number, offset, size, checksum] = self.columns.map(|column| shards.int(column, row));
        let number = number? as usize;
        if number >= self.table.len() {
            let (shard, row) = shards.shard_of(row)?;
            return Err(shard.damage_error(row));
        }
        let archive = self.archive(number)?;
        let offset = offset? as usize;
        let size = size? as usize;
        let expected = Checksum(checksum? as u64);
        let record = archive.mapping.bytes().get(offset..).and_then(|rest| rest.get(..size));
        record.filter(|record| Checksum::of(record) == expected).ok_or_else(|| Error::Changed {
            path: archive.path.clone(),
            cause: format!("the {size} bytes at offset {offset} do not match their checksum"),
        })
    }

    fn archive(&self, number: usize) -> Result<&Archive> {
        let size = self.table.int(self.table_columns[1], number)? as u64;
        let all = || (0..self.table.len()).map(|_| OnceLock::new()).collect();
        let slot = &once::get_or_init_racy(&self.opened, all)[number];
        let archive = match slot.get() {
            Some(archive) => archive,
            None => {
                let name =
                    String::from_utf8_lossy(self.table.bytes(self.table_columns[0], number)?);
                let path = self.root.join(&*name);
                check_size(&path, size)?;
                let file = File::open(&path).map_err(|error| Error::io(&path, error))?;
                let mapping = Mapping::new(&file, &path)?;
                slot.get_or_init(|| Archive { path, mapping })
            }
        };
        // Check on every call, because touching the mapping of a truncated file kills the process.
        check_size(&archive.path, size).map(|()| archive)
    }
}

fn check_size(path: &Path, size: u64) -> Result<()> {
    let cause = match fs::metadata(path) {
        Ok(found) if found.is_file() && found.len() == size => return Ok(()),
        Ok(found) => format!("it has {} bytes, not {size}", found.len()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => "there is no such file".into(),
        Err(error) => return Err(Error::io(path, error)),
    };
    Err(Error::Changed { path: path.into(), cause })
}
