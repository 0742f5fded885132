//! Maps one Parquet file, validates it against the manifest, and reads its rows.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Error;
use crate::Result;
use crate::Value;
use crate::array::Array;
use crate::format::layout::Layout;
use crate::format::manifest::{Column, File, offsets_columns};
use crate::format::{Checksum, folder};
use crate::mapping::{CheckedFile, Mapping};
use crate::row_index::RowIndex;

/// A shard or a table, checked against its manifest entry and mapped.
#[derive(Debug)]
pub struct Shard {
    path: PathBuf,
    file: Arc<CheckedFile>,
    layout: Layout,
    groups: RowIndex,
    /// For each column, an array for each row group. Empty for a column that is not mapped.
    arrays: Vec<Vec<Array>>,
}

impl Shard {
    /// Maps the file that `entry` describes, in the dataset at `folder`.
    pub fn open(folder: &Path, entry: &File, columns: &[Column]) -> Result<Self> {
        let path = folder.join(&entry.path);
        let is_entry = |file: &File| (&file.path, file.checksum) == (&entry.path, entry.checksum);
        let file = folder::open(&path).map_err(|error| Error::open_failed(&path, error));
        file.and_then(|file| Self::from_file(&file, path, entry, columns)).map_err(|error| {
            error.unless_replaced(folder, |now| now.files().any(|(file, _)| is_entry(file)))
        })
    }

    /// Maps an open `file`. `path` is its name in errors.
    pub fn from_file(
        file: &fs::File,
        path: PathBuf,
        entry: &File,
        columns: &[Column],
    ) -> Result<Self> {
        let layout = read_layout(file, &path, entry)?;
        Self::new(Mapping::new(file, &path)?, layout, path, entry, columns)
    }

    /// Creates a shard of which only some `ranges` are known. `bytes` has their contents, in order.
    /// All other bytes are zero, and so fail their checksums.
    pub fn from_ranges(
        (ranges, bytes): (&[Range<usize>], &[u8]),
        layout: Layout,
        path: PathBuf,
        entry: &File,
        columns: &[Column],
    ) -> Result<Self> {
        let mapping = Mapping::of_ranges(entry.bytes as usize, ranges, bytes, &path)?;
        Self::new(mapping, layout, path, entry, columns)
    }

    /// Checks the `footer` of the file that `entry` describes, and parses its layout.
    pub fn parse_footer(footer: &[u8], path: &Path, entry: &File) -> Result<Layout> {
        let footer = Some(footer).filter(|footer| Checksum::of(footer) == entry.footer.checksum);
        let json = footer.and_then(|footer| footer.get(entry.footer.layout_start..));
        let json = json.and_then(|json| json.get(..entry.footer.layout_bytes));
        json.and_then(|json| serde_json::from_slice(json).ok()).ok_or_else(|| footer_error(path))
    }

    fn new(
        mapping: Mapping,
        layout: Layout,
        path: PathBuf,
        entry: &File,
        columns: &[Column],
    ) -> Result<Self> {
        let rows = || layout.row_groups.iter().map(|group| group.rows);
        if rows().try_fold(0, usize::checked_add) != Some(entry.rows) {
            return Err(Error::damaged(&path, format!("it should have {} rows", entry.rows)));
        }
        if entry.ids.is_some() && entry.ids != layout.count_ids(columns) {
            return Err(Error::damaged(&path, "its number of ids does not match the manifest"));
        }
        let file = Arc::new(CheckedFile::new(mapping, &layout));
        let arrays = offsets_columns(columns).into_iter().enumerate().map(|(index, offsets)| {
            Array::for_column(&file, &layout, &columns[index], index, offsets).ok_or_else(|| {
                let name = &columns[index].name;
                Error::damaged(&path, format!("its column {name:?} does not match the manifest"))
            })
        });
        Ok(Self {
            arrays: arrays.collect::<Result<_>>()?,
            groups: RowIndex::new(rows()),
            file,
            layout,
            path,
        })
    }

    /// Returns the file's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the whole file, without verifying it.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.file.unverified()
    }

    /// Returns the whole unverified file, as an owned handle that keeps it mapped.
    pub fn shared_bytes(&self) -> impl AsRef<[u8]> + Send + Sync + 'static {
        struct Shared(Arc<CheckedFile>);

        impl AsRef<[u8]> for Shared {
            fn as_ref(&self) -> &[u8] {
                self.0.unverified()
            }
        }

        Shared(self.file.clone())
    }

    /// Returns the row group that holds `row`, and the row's index in that group.
    #[inline]
    pub fn group_of(&self, row: usize) -> Result<(usize, usize)> {
        self.groups.find(row).ok_or_else(|| self.damage_error(row))
    }

    /// Returns the positions of the file's chunks.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Reads the whole file, and checks it against the checksum in `entry`.
    pub fn check(&self, entry: &File, columns: &[Column]) -> Result<()> {
        let found = Checksum::of(self.bytes());
        if found == entry.checksum {
            return Ok(());
        }
        // Name the chunk, if the damage is in one.
        (0..self.layout.row_groups.len()).try_for_each(|i| self.check_row_group(i, columns))?;
        Err(Error::damaged(&self.path, format!("its checksum is {found}, not {}", entry.checksum)))
    }

    /// Skips the checks of single blocks, for a file that is known to match its own checksum.
    pub fn assume_intact(&self) {
        self.file.mark_all_verified();
    }

    /// Reads one row group whole, and checks each chunk against its checksum.
    pub fn check_row_group(&self, group: usize, columns: &[Column]) -> Result<()> {
        self.check_chunks(group, columns, |_| true)
    }

    /// Checks the unmapped chunks of one row group against their checksums. Mapped chunks are
    /// checked as they are read.
    pub fn check_plain_chunks(&self, group: usize, columns: &[Column]) -> Result<()> {
        self.check_chunks(group, columns, |column| !column.mapped)
    }

    fn check_chunks(
        &self,
        group: usize,
        columns: &[Column],
        wanted: fn(&Column) -> bool,
    ) -> Result<()> {
        let chunks = self.layout.row_groups[group].chunks.iter().zip(columns);
        for (chunk, Column { name, .. }) in chunks.filter(|(_, column)| wanted(column)) {
            let start = chunk.start;
            let end = chunk.start.saturating_add(chunk.bytes);
            if self.bytes().get(start..end).map(Checksum::of) != Some(chunk.checksum) {
                let location =
                    format!("column {name:?} of row group {group} (bytes {start} to {end})");
                return Err(Error::damaged(
                    &self.path,
                    format!("{location} does not match its checksum"),
                ));
            }
        }
        Ok(())
    }

    /// Returns the value at `row` of a mapped column. Both indexes must be valid.
    #[inline]
    pub fn get(&self, column: usize, row: usize) -> Result<Value<'_>> {
        let value = self.find(column, row).and_then(|(array, row)| array.get(row));
        value.ok_or_else(|| self.damage_error(row))
    }

    /// Returns the number of numbers or bytes at `row` of a mapped column. Reads only offsets.
    pub fn value_len(&self, column: usize, row: usize) -> Result<usize> {
        let span = self.find(column, row).and_then(|(array, row)| array.span(row));
        span.map(|span| span.len()).ok_or_else(|| self.damage_error(row))
    }

    /// Returns the array that holds a row, and the row's index in that array.
    #[inline]
    pub(crate) fn find(&self, column: usize, row: usize) -> Option<(&Array, usize)> {
        let (group, row) = self.groups.find(row)?;
        Some((self.array(column, group)?, row))
    }

    #[inline(always)]
    pub(crate) fn array(&self, column: usize, group: usize) -> Option<&Array> {
        self.arrays.get(column)?.get(group)
    }

    /// Unmaps the pages that have been read, so that they no longer count as this process's memory.
    pub fn release_pages(&self) {
        self.file.release_pages();
    }

    #[cold]
    pub(crate) fn damage_error(&self, row: usize) -> Error {
        let cause = match self.file.failed_range() {
            Some(bytes) => {
                format!("its bytes {} to {} do not match their checksum", bytes.start, bytes.end)
            }
            None => format!("its row {row} has a bad offset or value"),
        };
        Error::damaged(&self.path, cause)
    }
}

fn footer_error(path: &Path) -> Error {
    Error::damaged(path, "its footer does not match the manifest")
}

/// Checks a file's size and footer, and parses its layout. Reads the footer through the
/// descriptor, which for many shards is far cheaper than through the mapping.
fn read_layout(mut file: &fs::File, path: &Path, entry: &File) -> Result<Layout> {
    let io = |error| Error::io(path, error);
    let size = file.metadata().map_err(io)?.len();
    if size != entry.bytes {
        return Err(Error::damaged(path, format!("it has {size} bytes, not {}", entry.bytes)));
    }
    let start = size.checked_sub(entry.footer.bytes as u64).ok_or_else(|| footer_error(path))?;
    let mut footer = vec![0; entry.footer.bytes];
    file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut footer)).map_err(io)?;
    Shard::parse_footer(&footer, path, entry)
}
