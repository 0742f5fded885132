//! Reads a range of a token file as blocks of whole documents.
//!
//! A range has the documents that start in it, so its last one is read beyond its end.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use super::file::{Index, Layout, MAX_IDS, TokenFile};
use super::markers::Markers;
use crate::error::{Error, IoContext, Result};
use crate::input::{Digest, HashingReader, Input, OnRead};
use crate::util::Pool;

/// How many bytes are decoded at a time in search of the next document, and how many are first
/// read beyond a range.
const SEARCH_BYTES: usize = 16 << 10;

/// The place of a block in its buffer, and its [lengths](Block::lengths).
type Span = (Range<usize>, Option<Vec<u32>>);

/// The bytes of a range. They return to their pool, because new memory costs a page fault for each
/// page.
struct Buffer<'a> {
    bytes: Vec<u8>,
    pool: &'a Pool<Vec<u8>>,
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        self.pool.put(std::mem::take(&mut self.bytes));
    }
}

/// Whole documents of one file.
pub(super) struct Block<'a> {
    buffer: Arc<Buffer<'a>>,
    in_buffer: Range<usize>,
    /// The offset of the first document in the file.
    pub offset: u64,
    /// The number of ids of each document, if an index gives them.
    pub lengths: Option<Vec<u32>>,
}

impl Block<'_> {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer.bytes[self.in_buffer.clone()]
    }
}

pub(super) struct BlockReader<'a> {
    pub input: &'a Input,
    pub file: &'a TokenFile,
    pub markers: &'a Markers,
    pub buffers: &'a Pool<Vec<u8>>,
    /// The approximate size of a block, which is a multiple of any id's.
    pub block_bytes: usize,
}

impl<'a> BlockReader<'a> {
    /// Reads the `range` with this `number`. Returns its blocks and its digest.
    pub fn read(
        &self,
        (number, range): (usize, &Range<u64>),
        on_read: OnRead,
    ) -> Result<(Vec<Block<'a>>, Digest)> {
        let input = self.input;
        let size = (range.end - range.start) as usize;
        let mut buffer = self.buffers.take();
        // The buffer may have grown for a very long document.
        buffer.truncate(size);
        buffer.shrink_to(2 * size);
        buffer.resize(size, 0);
        let mut reader = HashingReader::new(input.open(range.clone())?.read_through());
        reader.read_exact(&mut buffer).io_context("read", input.origin.display_name.as_ref())?;
        let digest = reader.finish_range(input, range)?;
        on_read(size as u64)?;
        let spans = match &self.file.layout {
            Layout::Megatron(index) => self.by_index(index, number, range.start, &mut buffer)?,
            _ => self.by_markers(range.start, &mut buffer)?,
        };
        let buffer = Arc::new(Buffer { bytes: buffer, pool: self.buffers });
        let block = |(in_buffer, lengths): Span| {
            let offset = range.start + in_buffer.start as u64;
            Block { buffer: buffer.clone(), in_buffer, offset, lengths }
        };
        Ok((spans.into_iter().map(block).collect(), digest))
    }

    /// Appends the file's next bytes to a `buffer` that starts at `offset`, until it has `size`.
    fn extend(&self, buffer: &mut Vec<u8>, offset: u64, size: usize) -> Result<()> {
        let end = self.input.size.min(offset + size as u64);
        let start = offset + buffer.len() as u64;
        if start < end {
            buffer.extend_from_slice(&self.input.read_range(start..end)?);
        }
        Ok(())
    }

    fn by_index(
        &self,
        index: &Index,
        range: usize,
        offset: u64,
        buffer: &mut Vec<u8>,
    ) -> Result<Vec<Span>> {
        let lengths = index.lengths(range)?;
        let width = self.file.id_type.width();
        let mut end = (index.starts[range].byte - offset) as usize;
        let mut spans = Vec::new();
        let mut rest = &lengths[..];
        while !rest.is_empty() {
            let start = end;
            let is_full = |&length: &u32| {
                end += length as usize * width;
                end - start >= self.block_bytes
            };
            let count = rest.iter().position(is_full).map_or(rest.len(), |last| last + 1);
            spans.push((start..end, rest.split_off(..count).map(Vec::from)));
        }
        if !spans.is_empty() {
            self.extend(buffer, offset, end)?;
        }
        Ok(spans)
    }

    fn by_markers(&self, offset: u64, buffer: &mut Vec<u8>) -> Result<Vec<Span>> {
        let id_type = self.file.id_type;
        let width = id_type.width();
        let size = buffer.len();
        let mut start = match self.file.layout.header_bytes().checked_sub(offset) {
            Some(first) => first as usize,
            None => {
                let around = self.input.read_range(offset - width as u64..offset + width as u64)?;
                match self.markers.next_start(&id_type.decode(&around)) {
                    Some(_) => 0,
                    None => self.find_start(buffer, width).unwrap_or(size),
                }
            }
        };
        let mut spans = Vec::new();
        while start < size {
            let mut from = size.min(start + self.block_bytes);
            let end = loop {
                if let Some(end) = self.find_start(buffer, from) {
                    break end;
                } else if offset + buffer.len() as u64 == self.input.size {
                    break buffer.len();
                } else if buffer.len() - start > MAX_IDS * width {
                    return Err(self.long_document_error(offset + start as u64));
                }
                from = buffer.len();
                self.extend(buffer, offset, from + (from - size).clamp(SEARCH_BYTES, 16 << 20))?;
            };
            spans.push((start..end, None));
            start = end;
        }
        Ok(spans)
    }

    /// Returns the offset of the first document in `bytes` that starts at `from` or later.
    fn find_start(&self, bytes: &[u8], from: usize) -> Option<usize> {
        let width = self.file.id_type.width();
        (from - width..bytes.len()).step_by(SEARCH_BYTES).find_map(|at| {
            let ids = &bytes[at..bytes.len().min(at + SEARCH_BYTES + width)];
            Some(at + width * self.markers.next_start(&self.file.id_type.decode(ids))?)
        })
    }

    fn long_document_error(&self, offset: u64) -> Error {
        let message = format!(
            "no document ends within {MAX_IDS} ids from byte {offset}. Check that --tokenizer \
             made these ids, or name their end token with --special end=TOKEN"
        );
        Error::input(&self.input.origin, message)
    }
}
