//! One mapped Parquet file, and how a row is found in it.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytemuck::Pod;

use crate::format::Checksum;
use crate::format::layout::{ALIGNMENT, Layout};
use crate::format::manifest::{Column, File, Type};
use crate::mapping::Mapping;
use crate::row_index::RowIndex;
use crate::{Error, Ids, Result, Value};

/// A shard or a table, checked against its manifest entry and mapped.
#[derive(Debug)]
pub struct Shard {
    path: PathBuf,
    mapping: Mapping,
    layout: Layout,
    groups: RowIndex,
    /// For each column, an entry for each row group; none if the column is not mapped.
    arrays: Vec<Vec<Array>>,
}

/// All that it takes to find a row of one column in one row group.
#[derive(Debug)]
struct Array {
    element: Element,
    rows: usize,
    start: usize,
    values: usize,
    /// The values in earlier row groups, which offsets include.
    values_before: usize,
    /// Where the offsets of a variable-length column start.
    offsets: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Element {
    ListU8,
    ListU16,
    ListI32,
    Int32,
    Int64,
    Text,
}

impl Shard {
    /// Maps the file that `entry` describes, in the dataset at `folder`.
    pub fn open(folder: &Path, entry: &File, columns: &[Column]) -> Result<Self> {
        let path = folder.join(&entry.path);
        let mut file = fs::File::open(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::damaged(&path, "the file is missing"),
            _ => Error::io(&path, error),
        })?;
        let layout = read_layout(&mut file, &path, entry)?;
        let rows = || layout.row_groups.iter().map(|group| group.rows);
        if rows().try_fold(0, usize::checked_add) != Some(entry.rows) {
            return Err(Error::damaged(&path, format!("it should have {} rows", entry.rows)));
        }
        let size = entry.bytes as usize;
        let arrays = (0..columns.len()).map(|index| {
            locate(&layout, columns, index, size).ok_or_else(|| {
                let name = &columns[index].name;
                Error::damaged(&path, format!("its column {name:?} is not as the manifest says"))
            })
        });
        Ok(Self {
            arrays: arrays.collect::<Result<_>>()?,
            groups: RowIndex::new(rows()),
            mapping: Mapping::new(&file, &path)?,
            layout,
            path,
        })
    }

    /// The file's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The whole file.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.mapping.bytes()
    }

    /// Where the file's chunks lie.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Reads one row group whole, and checks each chunk against its checksum.
    pub fn check_row_group(&self, group: usize, columns: &[Column]) -> Result<()> {
        for (chunk, Column { name, .. }) in self.layout.row_groups[group].chunks.iter().zip(columns)
        {
            let (start, end) = (chunk.start, chunk.start.saturating_add(chunk.bytes));
            if self.bytes().get(start..end).map(Checksum::of) != Some(chunk.checksum) {
                let place =
                    format!("column {name:?} of row group {group} (bytes {start} to {end})");
                return Err(Error::damaged(&self.path, format!("{place} fails its checksum")));
            }
        }
        Ok(())
    }

    /// A row of a mapped column. Both are given by number and must exist.
    pub fn get(&self, column: usize, row: usize) -> Result<Value<'_>> {
        let value = self.find(column, row).and_then(|(array, row)| match array.element {
            Element::Int32 => self.scalar::<i32>(array.start, row).map(|n| Value::Int(n.into())),
            Element::Int64 => self.scalar(array.start, row).map(Value::Int),
            Element::Text => self.text(array, row).map(Value::Text),
            _ => self.list(array, row).map(Value::Ids),
        });
        value.ok_or_else(|| self.unreadable(row))
    }

    /// The same as [`Self::get`] for a list, by the shortest way.
    #[inline(always)]
    pub(crate) fn ids(&self, column: usize, row: usize) -> Option<Ids<'_>> {
        let (array, row) = self.find(column, row)?;
        self.list(array, row)
    }

    #[cold]
    pub(crate) fn unreadable(&self, row: usize) -> Error {
        Error::damaged(&self.path, format!("its row {row} has a bad offset or value"))
    }

    #[inline(always)]
    fn find(&self, column: usize, row: usize) -> Option<(&Array, usize)> {
        let (group, row) = self.groups.find(row)?;
        Some((self.arrays.get(column)?.get(group)?, row))
    }

    /// The values of `row`, counted from the start of the array.
    #[inline(always)]
    fn span(&self, array: &Array, row: usize) -> Option<Range<usize>> {
        let offset = |row| {
            let offset = self.scalar::<u64>(array.offsets, row)?;
            Some((offset as usize).wrapping_sub(array.values_before))
        };
        let start = offset(row)?;
        let end = if row + 1 < array.rows { offset(row + 1)? } else { array.values };
        (start <= end && end <= array.values).then_some(start..end)
    }

    #[inline(always)]
    fn list(&self, array: &Array, row: usize) -> Option<Ids<'_>> {
        let span = self.span(array, row)?;
        match array.element {
            Element::ListI32 => self.slice(array.start, span).map(Ids::I32),
            Element::ListU16 => self.slice(array.start, span).map(Ids::U16),
            Element::ListU8 => self.slice(array.start, span).map(Ids::U8),
            _ => None,
        }
    }

    fn text(&self, array: &Array, row: usize) -> Option<&str> {
        // Each string stands behind its 4-byte length.
        let bytes = self.slice(array.start + 4 * (row + 1), self.span(array, row)?)?;
        std::str::from_utf8(bytes).ok()
    }

    #[inline(always)]
    fn scalar<T: Pod>(&self, start: usize, index: usize) -> Option<T> {
        let at = start + index * size_of::<T>();
        self.bytes().get(at..at + size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    #[inline(always)]
    fn slice<T: Pod>(&self, start: usize, span: Range<usize>) -> Option<&[T]> {
        let bytes = start + span.start * size_of::<T>()..start + span.end * size_of::<T>();
        bytemuck::try_cast_slice(self.bytes().get(bytes)?).ok()
    }
}

/// Reads the footer through the descriptor: for many shards that is far cheaper than the mapping.
fn read_layout(file: &mut fs::File, path: &Path, entry: &File) -> Result<Layout> {
    let io = |error| Error::io(path, error);
    let size = file.metadata().map_err(io)?.len();
    if size != entry.bytes {
        return Err(Error::damaged(path, format!("it has {size} bytes, not {}", entry.bytes)));
    }
    let mismatch = || Error::damaged(path, "its footer is not the one in the manifest");
    let start = size.checked_sub(entry.footer.bytes as u64).ok_or_else(mismatch)?;
    let mut footer = vec![0; entry.footer.bytes];
    file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut footer)).map_err(io)?;
    if Checksum::of(&footer) != entry.footer.checksum {
        return Err(mismatch());
    }
    let json = footer.get(entry.footer.layout_start..).ok_or_else(mismatch)?;
    let json = json.get(..entry.footer.layout_bytes).ok_or_else(mismatch)?;
    serde_json::from_slice(json).map_err(|_| mismatch())
}

/// The arrays of one column, each checked to lie inside its chunk and the file. That bounds every
/// sum and product in the methods of [`Shard`].
fn locate(layout: &Layout, columns: &[Column], index: usize, size: usize) -> Option<Vec<Array>> {
    let column = &columns[index];
    if !column.mapped {
        return Some(Vec::new());
    }
    let (element, width) = match (column.ty, column.width) {
        (Type::Int32List, Some(1)) => (Element::ListU8, 1),
        (Type::Int32List, Some(2)) => (Element::ListU16, 2),
        (Type::Int32List, Some(4)) => (Element::ListI32, 4),
        (Type::Int32List, _) => return None,
        (Type::Int32, _) => (Element::Int32, 4),
        (Type::Int64, _) => (Element::Int64, 8),
        (Type::String, _) => (Element::Text, 1),
    };
    let offsets = match element {
        Element::Int32 | Element::Int64 => None,
        _ => Some(columns.iter().position(|other| {
            column.offsets.as_ref() == Some(&other.name) && other.mapped && other.ty == Type::Int64
        })?),
    };
    let mut values_before = 0_usize;
    let arrays = layout.row_groups.iter().map(|group| {
        let chunk = group.chunks.get(index)?;
        let (array, rows) = (chunk.array?, group.rows);
        let lengths = if element == Element::Text { rows.checked_mul(4)? } else { 0 };
        let end =
            array.values.checked_mul(width)?.checked_add(lengths)?.checked_add(array.start)?;
        let chunk_end = chunk.start.checked_add(chunk.bytes).filter(|&end| end <= size)?;
        // An array ends its chunk, but for the padding of a narrow one to eight values.
        let fits = chunk_end.checked_sub(end)? < 8 * width && array.start % ALIGNMENT == 0;
        let offsets = match offsets {
            Some(offsets) => group.chunks.get(offsets)?.array?.start,
            None if array.values == rows => 0,
            None => return None,
        };
        let (start, values) = (array.start, array.values);
        let located = Array { element, rows, start, values, values_before, offsets };
        values_before = values_before.checked_add(values)?;
        fits.then_some(located)
    });
    arrays.collect()
}
