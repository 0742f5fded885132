//! Reads the chunks of a RecordIO file, and splits a file into ranges at chunk boundaries.

use std::io::Read;
use std::ops::Range;

use super::container::{ChunkHeader, HEADER_BYTES, MAGIC};
use crate::error::{Error, IoContext, Result};
use crate::input::Input;

/// The approximate size of the ranges that threads read in parallel.
const RANGE_BYTES: u64 = 1 << 20;

pub(crate) struct ChunkReader<'a, R> {
    input: &'a Input,
    /// The file's raw bytes, positioned at the start of `remaining`.
    pub reader: R,
    /// The byte range that has not been read yet.
    remaining: Range<u64>,
    body: Vec<u8>,
}

pub(crate) fn damaged(input: &Input, offset: u64, cause: &str) -> Error {
    input.corruption_error(&format!("at offset {offset}"), cause)
}

impl<'a, R: Read> ChunkReader<'a, R> {
    pub fn new(input: &'a Input, reader: R, remaining: Range<u64>) -> Self {
        Self { input, reader, remaining, body: Vec::new() }
    }

    /// Appends the next chunk's records to `out`. Returns the chunk's offset and header, or `None`
    /// at the end of the range.
    pub fn next(&mut self, out: &mut Vec<u8>) -> Result<Option<(u64, ChunkHeader)>> {
        let Range { start: offset, end } = self.remaining;
        if offset == end {
            return Ok(None);
        }
        let input = self.input;
        let mut head = [0; HEADER_BYTES];
        let shown = input.origin.display_name.as_ref();
        let fail = |cause: &str| damaged(input, offset, cause);
        let known = (end - offset).min(HEADER_BYTES as u64) as usize;
        self.reader.read_exact(&mut head[..known]).io_context("read", shown)?;
        if offset == 0 && !MAGIC.starts_with(&head[..known.min(4)]) {
            let message = "the file is not Paddle's RecordIO, which has the bytes 04 03 02 01 at \
                 offset 0. Choose other files with --include";
            return Err(Error::input(&input.origin, message));
        } else if known < HEADER_BYTES {
            return Err(fail("the file ends in the middle of a chunk's header"));
        }
        let header = ChunkHeader::parse(&head).map_err(|cause| fail(&cause))?;
        let bytes = u64::from(header.body_bytes);
        let left = end - offset - HEADER_BYTES as u64;
        if bytes > left {
            return Err(fail(&format!("the chunk has {bytes} bytes, but only {left} follow")));
        }
        self.body.resize(bytes as usize, 0);
        self.reader.read_exact(&mut self.body).io_context("read", shown)?;
        header.unpack(&self.body, out).map_err(|cause| fail(&cause))?;
        self.remaining.start = end - left + bytes;
        Ok(Some((offset, header)))
    }
}

/// Splits a file at chunk boundaries, reading only the headers. Everything from the first corrupt
/// header on stays in the last range.
pub(crate) fn ranges(input: &Input) -> Result<Vec<Range<u64>>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    if input.size > RANGE_BYTES {
        let mut stored = input.open(input.full_range())?;
        let mut head = [0; HEADER_BYTES];
        let mut offset = 0;
        while offset + (HEADER_BYTES as u64) < input.size {
            stored
                .read_at(offset, &mut head)
                .io_context("read", input.origin.display_name.as_ref())?;
            let Ok(header) = ChunkHeader::parse(&head) else { break };
            if offset - start >= RANGE_BYTES {
                ranges.push(std::mem::replace(&mut start, offset)..offset);
            }
            offset += HEADER_BYTES as u64 + u64::from(header.body_bytes);
        }
    }
    ranges.push(start..input.size);
    Ok(ranges)
}
