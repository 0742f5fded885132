//! Keeps rows on disk between the scan and write stages, so that the input is read once and memory
//! does not grow with the corpus. Each block's integers are stored in the narrowest width that
//! fits.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use serde::{Deserialize, Serialize};
use shardc_reader::format::Checksum;

use crate::columns::{ColumnBuffer, Values};
use crate::error::{IoContext, Result};
use crate::storage::log::corrupt;
use crate::storage::{ReadAt, work};
use crate::util::Pool;

/// The kernel serialises writes to one file, so threads use several.
const MAX_FILES: usize = 16;
/// More int32 values than this come from one very long row, and are not narrowed, to avoid a copy.
const MAX_NARROWED: usize = 1 << 22;

/// Writes the spill files of one attempt.
#[derive(Debug)]
pub(crate) struct Spill {
    folder: PathBuf,
    files: Vec<(File, AtomicU64)>,
    /// Reusable buffers for narrowed integers.
    buffers: Pool<Vec<u8>>,
}

/// The location of one block's column in the spill.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Extent {
    file: usize,
    start: u64,
    pub value_count: usize,
    length_count: usize,
    string_count: usize,
    /// The size of a stored value in bytes. Integers of 1 or 2 bytes are unsigned, except in int8
    /// columns.
    pub width: usize,
    /// The length of every list, if all are equal. The lengths are then not stored.
    pub fixed_length: Option<u32>,
    checksum: u64,
}

/// Reads the spill files of one attempt, opening each on first use.
struct SpillReader<'a> {
    folder: &'a Path,
    files: [Option<Arc<dyn ReadAt>>; MAX_FILES],
}

fn file_path(folder: &Path, number: usize) -> PathBuf {
    folder.join(format!("spill-{number}"))
}

fn checksum(parts: [&[u8]; 3]) -> u64 {
    parts.into_iter().fold(0, |sum, part| sum.rotate_left(21) ^ Checksum::of(part).0)
}

/// Returns the bytes of `values` in the narrowest width that fits, and that width.
fn narrow<'a, T: Pod + Into<i64>>(values: &'a [T], buffer: &'a mut Vec<u8>) -> (&'a [u8], usize) {
    fn pack<T: Pod + Into<i64>, const N: usize>(values: &[T], buffer: &mut Vec<u8>) {
        buffer.resize(values.len() * N, 0);
        for (bytes, &value) in buffer.as_chunks_mut::<N>().0.iter_mut().zip(values) {
            bytes.copy_from_slice(&value.into().to_le_bytes()[..N]);
        }
    }
    if values.len() > MAX_NARROWED && size_of::<T>() == 4 {
        return (cast_slice(values), 4);
    }
    let bits = values.iter().fold(0, |bits, &value| bits | value.into() as u64);
    let is_int32 = |&value: &T| i32::try_from(value.into()).is_ok();
    match bits {
        0..=0xff => pack::<T, 1>(values, buffer),
        0x100..=0xffff => pack::<T, 2>(values, buffer),
        _ if size_of::<T>() == 8 && values.iter().all(is_int32) => pack::<T, 4>(values, buffer),
        _ => return (cast_slice(values), size_of::<T>()),
    }
    (buffer, buffer.len().checked_div(values.len()).unwrap_or(1))
}

fn widen<T: Pod + From<u8> + From<u16> + From<i32>>(bytes: &[u8], width: usize, out: &mut [u8]) {
    fn each<T, const N: usize>(bytes: &[u8], out: &mut [T], value: impl Fn([u8; N]) -> T) {
        out.iter_mut().zip(bytes.as_chunks().0).for_each(|(slot, &bytes)| *slot = value(bytes));
    }
    let out = cast_slice_mut::<u8, T>(out);
    match width {
        1 => each(bytes, out, |bytes| u8::from_le_bytes(bytes).into()),
        2 => each(bytes, out, |bytes| u16::from_le_bytes(bytes).into()),
        _ => each(bytes, out, |bytes| i32::from_le_bytes(bytes).into()),
    }
}

impl Spill {
    pub fn new(folder: &Path, threads: usize) -> Result<Self> {
        let file = |number| {
            let file = work::create(&file_path(folder, number)).io_context("write", folder)?;
            Ok((file, AtomicU64::new(0)))
        };
        Ok(Self {
            folder: folder.into(),
            files: (0..threads.min(MAX_FILES)).map(file).collect::<Result<_>>()?,
            buffers: Pool::default(),
        })
    }

    pub fn append(
        &self,
        ColumnBuffer { values, lengths, string_counts, .. }: &ColumnBuffer,
    ) -> Result<Extent> {
        let number = rayon::current_thread_index().unwrap_or(0) % self.files.len();
        let (file, end) = &self.files[number];
        let fixed_length =
            lengths.first().copied().filter(|first| lengths.iter().all(|n| n == first));
        self.buffers.with(|buffer| {
            let (bytes, width) = match values {
                Values::Int32(values) => narrow(values, buffer),
                Values::Int64(values) => narrow(values, buffer),
                other => (other.bytes(), other.width()),
            };
            let stored_lengths = if fixed_length.is_some() { &[] } else { &lengths[..] };
            let parts = [bytes, cast_slice(stored_lengths), cast_slice(string_counts)];
            let bytes: usize = parts.iter().map(|part| part.len()).sum();
            let start = end.fetch_add(bytes as u64, Ordering::Relaxed);
            let write =
                |at, part: &[u8]| file.write_all_at(part, at).map(|()| at + part.len() as u64);
            parts.into_iter().try_fold(start, write).io_context("write", &self.folder)?;
            let value_count = values.len();
            let length_count = lengths.len();
            let string_count = string_counts.len();
            let checksum = checksum(parts);
            Ok(Extent {
                file: number,
                start,
                value_count,
                length_count,
                string_count,
                width,
                fixed_length,
                checksum,
            })
        })
    }

    /// Frees the disk space now, which is slow, rather than when the folder is removed.
    pub fn truncate(&self) {
        self.files.iter().for_each(|(file, _)| _ = file.set_len(0));
    }
}

impl<'a> SpillReader<'a> {
    fn new(folder: &'a Path) -> Self {
        Self { folder, files: Default::default() }
    }

    /// Reads the values, lengths and strings of `extent` into `parts`, and verifies their checksum.
    fn read(&mut self, extent: &Extent, mut parts: [&mut [u8]; 3]) -> Result<()> {
        let path = || file_path(self.folder, extent.file);
        let mut read = || {
            let file = match &mut self.files[extent.file % MAX_FILES] {
                Some(file) => file,
                none => none.insert(work::open(&path())?),
            };
            let read = |at, part: &mut &mut [u8]| {
                file.read_exact_at(part, at).map(|()| at + part.len() as u64)
            };
            parts.iter_mut().try_fold(extent.start, read)?;
            let is_valid = checksum([parts[0], parts[1], parts[2]]) == extent.checksum;
            if is_valid { Ok(()) } else { Err(corrupt()) }
        };
        read().or_else(|error| Err(error).io_context("read", &path()))
    }
}

/// Verifies the checksums of `extents` in the spill in `folder`.
pub(crate) fn check<'a>(folder: &Path, extents: impl Iterator<Item = &'a Extent>) -> Result<()> {
    let mut reader = SpillReader::new(folder);
    let mut buffers = [const { Vec::new() }; 3];
    for extent in extents {
        let lengths = if extent.fixed_length.is_some() { 0 } else { extent.length_count };
        let sizes = [extent.value_count * extent.width, 4 * lengths, 4 * extent.string_count];
        buffers.iter_mut().zip(sizes).for_each(|(buffer, size)| buffer.resize(size, 0));
        reader.read(extent, buffers.each_mut().map(|buffer| &mut buffer[..]))?;
    }
    Ok(())
}

/// Returns the values of an `extent` that has no lengths, as they are stored.
pub(crate) fn read_bytes(folder: &Path, extent: &Extent) -> Result<Vec<u8>> {
    let mut bytes = vec![0; extent.value_count * extent.width];
    SpillReader::new(folder).read(extent, [&mut bytes, &mut [], &mut []])?;
    Ok(bytes)
}

/// Replaces the contents of `column` with the concatenated `extents` of the spill in `folder`. No
/// extent may be wider than the column's type.
pub(crate) fn read_into(
    folder: &Path,
    extents: impl Iterator<Item = Extent> + Clone,
    column: &mut ColumnBuffer,
) -> Result<()> {
    const SIZED: &str = "the cells were sized for all extents";
    column.values.resize(extents.clone().map(|extent| extent.value_count).sum());
    column.lengths.resize(extents.clone().map(|extent| extent.length_count).sum(), 0);
    column.string_counts.resize(extents.clone().map(|extent| extent.string_count).sum(), 0);
    let width = column.values.width();
    let mut reader = SpillReader::new(folder);
    let mut buffer = Vec::new();
    let mut values = column.values.bytes_mut();
    let mut lengths = &mut column.lengths[..];
    let mut strings = &mut column.string_counts[..];
    for extent in extents {
        let values = values.split_off_mut(..extent.value_count * width).expect(SIZED);
        let mut lengths = lengths.split_off_mut(..extent.length_count).expect(SIZED);
        let strings = cast_slice_mut(strings.split_off_mut(..extent.string_count).expect(SIZED));
        if let Some(length) = extent.fixed_length {
            std::mem::take(&mut lengths).fill(length);
        }
        if extent.width == width {
            reader.read(&extent, [values, cast_slice_mut(lengths), strings])?;
        } else {
            buffer.resize(extent.value_count * extent.width, 0);
            reader.read(&extent, [&mut buffer, cast_slice_mut(lengths), strings])?;
            let widen = if width == 4 { widen::<i32> } else { widen::<i64> };
            widen(&buffer, extent.width, values);
        }
    }
    Ok(())
}
