//! Regroups the records of RecordIO chunks into blocks of a target size: small chunks are combined
//! and large ones are split.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::Recordio;
use crate::error::Result;
use crate::formats::{ChunkReader, Part, Segment, Stream, damaged, next_record};
use crate::input::{Digest, HashingReader, OnRead, ReportingReader};
use crate::sources::{Emit, ParseContext, ParseJob, SourceInputs};

/// Consecutive records of one chunk.
pub(super) struct RecordRun {
    /// The segment, whose range locates the records in the block's buffer.
    pub segment: Segment,
    /// The file offset of the chunk.
    pub chunk_offset: u64,
    /// The 0-based indexes of the records within the chunk.
    pub records: Range<u32>,
}

/// Buffers decompressed records and emits a parse job for each block of them.
pub(super) struct BlockBuilder<'s, 'e> {
    source: &'s Recordio,
    target_bytes: usize,
    emit: Emit<'s, 'e>,
    buffer: Vec<u8>,
    runs: Vec<RecordRun>,
}

impl<'s, 'e> BlockBuilder<'s, 'e> {
    /// Creates a builder that passes a parse job to `emit` for about every `target_bytes` of
    /// records.
    pub fn new(source: &'s Recordio, target_bytes: usize, emit: Emit<'s, 'e>) -> Self {
        Self { source, target_bytes, emit, buffer: Vec::new(), runs: Vec::new() }
    }

    pub fn read(&mut self, inputs: SourceInputs, part: &Part, on_read: OnRead) -> Result<Digest> {
        let input = &inputs.all[part.input];
        let range = &part.range;
        let stored =
            HashingReader::new(ReportingReader(input.open(range.clone())?.read_through(), on_read));
        let mut chunks = ChunkReader::new(input, stored, range.clone());
        let stream = Stream::binary(input, "recordio");
        let mut is_first = range.start == 0;
        let mut run = |range, chunk_offset, records| {
            let segment = Segment::binary(&stream, std::mem::take(&mut is_first), range);
            RecordRun { segment, chunk_offset, records }
        };
        if range.is_empty() {
            self.runs.push(run(0..0, 0, 0..0));
        }
        let mut start = self.buffer.len();
        while let Some((offset, header)) = chunks.next(&mut self.buffer)? {
            let mut rest = &self.buffer[start..];
            let mut first = 0;
            // The header's record count has no checksum, so the records must fill the chunk
            // exactly.
            let miscount = || {
                let cause = format!(
                    "the chunk does not contain the {} records that its header declares",
                    header.records
                );
                damaged(input, offset, &cause)
            };
            for count in 1..=header.records {
                next_record(&mut rest).ok_or_else(miscount)?;
                let end = self.buffer.len() - rest.len();
                if end - start >= self.target_bytes || count == header.records {
                    self.runs.push(run(start..end, offset, first..count));
                    (start, first) = (end, count);
                }
            }
            if !rest.is_empty() {
                return Err(miscount());
            } else if start >= self.target_bytes {
                self.flush().map_err(|stop| damaged(input, offset, &stop.to_string()))?;
                start = 0;
            }
        }
        chunks.reader.finish_range(input, range)
    }

    /// Emits all buffered records. An error only tells the caller to stop reading: the underlying
    /// failure has already been recorded.
    pub fn flush(&mut self) -> io::Result<()> {
        let source = self.source;
        let next = Vec::with_capacity(self.target_bytes * 5 / 4);
        let buffer = Arc::new(std::mem::replace(&mut self.buffer, next));
        let mut block = Vec::new();
        let mut bytes = 0;
        let mut runs = std::mem::take(&mut self.runs).into_iter().peekable();
        while let Some(run) = runs.next() {
            bytes += run.segment.range.len();
            block.push(run);
            if bytes >= self.target_bytes || runs.peek().is_none() {
                let buffer = buffer.clone();
                let block = std::mem::take(&mut block);
                let parse = move |_: ParseContext| Ok(source.parse(&buffer, block));
                (self.emit)(ParseJob::new(std::mem::take(&mut bytes), parse))?;
            }
        }
        Ok(())
    }
}
