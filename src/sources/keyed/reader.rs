//! Reads records from archives through one buffer, with few system calls when the records are close
//! together.

use shardc_reader::format::Checksum;

use super::Record;
use crate::error::{Error, IoContext, Result};
use crate::formats::{SizeError, htk};
use crate::input::{Input, RangeReader, RecordError};

/// The read size when the size of a record is unknown.
pub(crate) const DEFAULT_READ_BYTES: usize = 8 << 10;
/// The read size for long sequential reads, small enough to stay in the CPU cache.
pub(crate) const BULK_READ_BYTES: usize = 256 << 10;

pub(crate) const MISMATCH_REMEDY: &str =
    "Check that the archive is intact, and that the index belongs to it";

#[derive(Default)]
pub(crate) struct ArchiveReader {
    /// The open archive, with its number.
    open: Option<(u32, RangeReader)>,
    /// The first `filled` bytes hold the open archive's bytes from offset `start`.
    buffer: Vec<u8>,
    start: u64,
    filled: usize,
    /// The offset and the checksum of a record in the buffer that has been compared with its checksum.
    verified: Option<(u64, u64)>,
}

/// An offset in an archive, usually the start of a record.
#[derive(Clone, Copy)]
pub(crate) struct ArchivePosition<'a> {
    pub number: u32,
    pub archive: &'a Input,
    pub offset: u64,
}

impl ArchiveReader {
    /// Returns at least `needed` bytes from `position`, which the archive must have. If they are
    /// not all buffered, reads up to `prefetch()` bytes, when that is more.
    pub fn read_at_least(
        &mut self,
        ArchivePosition { number, archive, offset }: ArchivePosition,
        needed: usize,
        prefetch: impl FnOnce() -> usize,
    ) -> Result<&[u8]> {
        let stored = match &mut self.open {
            Some((open, stored)) if *open == number => stored,
            other => {
                self.filled = 0;
                &mut other.insert((number, archive.open(archive.full_range())?)).1
            }
        };
        let mut skipped = offset.wrapping_sub(self.start).min(self.filled as u64) as usize;
        if self.filled - skipped < needed {
            self.buffer.copy_within(skipped..self.filled, 0);
            let kept = self.filled - std::mem::take(&mut skipped);
            let wanted = (archive.size - offset).min(needed.max(prefetch()) as u64) as usize;
            self.buffer.resize(self.buffer.len().max(wanted), 0);
            (self.start, self.filled, self.verified) = (offset, 0, None);
            let read = stored.read_at(offset + kept as u64, &mut self.buffer[kept..wanted]);
            read.io_context("read", archive.origin.display_name.as_ref())?;
            self.filled = wanted;
        }
        Ok(&self.buffer[skipped..self.filled])
    }

    /// Returns the header of the HTK file that `position` is in.
    pub fn read_htk_header(
        &mut self,
        position: ArchivePosition,
    ) -> Result<Result<htk::Header, RecordError>> {
        let size = position.archive.size;
        let start = ArchivePosition { offset: 0, ..position };
        let head = self.read_at_least(start, htk::HEADER_BYTES.min(size as usize), || 0)?;
        Ok(htk::Header::parse(head, size))
    }

    /// Returns the bytes of a measured `record`, and fails if they have changed since.
    pub fn read_unchanged(
        &mut self,
        archives: &[Input],
        record: &Record,
        prefetch: impl FnOnce() -> usize,
    ) -> Result<&[u8]> {
        let &Record { archive: number, offset, size, checksum, .. } = record;
        let archive = &archives[number as usize];
        let position = ArchivePosition { number, archive, offset };
        let size = size as usize;
        let buffered = self.read_at_least(position, size, prefetch)?.len();
        let bytes = &self.buffer[self.filled - buffered..][..size];
        if self.verified != Some((offset, checksum)) && Checksum::of(bytes).0 != checksum {
            let message = format!(
                "the file changed during the build, at offset {offset}. Compile again when it is \
                 complete"
            );
            return Err(Error::input(&archive.origin, message));
        }
        self.verified = Some((offset, checksum));
        Ok(bytes)
    }

    /// Returns the bytes of the record at `position`. Calls `size` with more and more bytes, and
    /// with whether they reach the end of the archive, until it finds the record's size. A record
    /// must have fewer than `limit` bytes.
    pub fn read_record(
        &mut self,
        position: ArchivePosition,
        limit: u64,
        prefetch: impl Fn() -> usize,
        size: impl Fn(&[u8], bool) -> Result<usize, SizeError>,
    ) -> Result<Result<&[u8], RecordError>> {
        let left = position.archive.size.saturating_sub(position.offset);
        let mut needed = 1;
        loop {
            if needed as u64 > left {
                return Ok(Err(truncated_error(position, needed)));
            } else if needed as u64 >= limit {
                return Ok(Err(too_large_error(needed, limit)));
            }
            let bytes = self.read_at_least(position, needed, || {
                prefetch().max(DEFAULT_READ_BYTES).max(2 * needed)
            })?;
            let known = bytes.len();
            needed = match size(bytes, known as u64 == left) {
                Ok(size) if size <= known && (size as u64) < limit => {
                    return Ok(Ok(&self.read_at_least(position, size, || 0)?[..size]));
                }
                Ok(size) | Err(SizeError::Incomplete(size)) => size,
                Err(SizeError::Invalid(cause)) => {
                    return Ok(Err(RecordError::malformed(cause, MISMATCH_REMEDY)));
                }
            };
        }
    }
}

#[cold]
fn truncated_error(
    ArchivePosition { archive, offset, .. }: ArchivePosition,
    needed: usize,
) -> RecordError {
    let cause = if offset >= archive.size {
        format!("the offset is beyond the end of the archive, which has {} bytes", archive.size)
    } else {
        format!(
            "the record runs past the end of the archive: it needs {needed} bytes or more, and {} are \
             left",
            archive.size - offset
        )
    };
    RecordError::fatal(
        cause,
        "If the archive is cut short, download or write it again; a text archive must keep its \
         final line ends",
    )
}

#[cold]
fn too_large_error(size: usize, limit: u64) -> RecordError {
    let cause = format!("the record has {size} bytes or more, and must have fewer than {limit}");
    RecordError::malformed(cause, "Raise --max-record")
}
