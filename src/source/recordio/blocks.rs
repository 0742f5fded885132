//! Gathers the records of small chunks into blocks, and cuts those of large ones.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::Recordio;
use super::chunks::{Chunks, damaged};
use super::container::next_record;
use crate::Result;
use crate::input::{Digest, Digesting, OnRead, Part, Reporting, Segment, Stream};
use crate::source::{Emit, Inputs, Reading, Work};

/// Records that follow each other in one chunk.
pub(super) struct Run {
    /// Its range is theirs in the buffer of their block.
    pub segment: Segment,
    /// The offset of the chunk.
    pub chunk: u64,
    /// Their numbers in it, from 0.
    pub records: Range<u32>,
}

pub(super) struct Blocks<'s, 'e> {
    source: &'s Recordio,
    target: usize,
    emit: Emit<'s, 'e>,
    buffer: Vec<u8>,
    runs: Vec<Run>,
}

impl<'s, 'e> Blocks<'s, 'e> {
    /// A block is full at `target` bytes. Its parsing goes to `emit`.
    pub fn new(source: &'s Recordio, target: usize, emit: Emit<'s, 'e>) -> Self {
        Self { source, target, emit, buffer: Vec::new(), runs: Vec::new() }
    }

    pub fn read(&mut self, inputs: Inputs, part: &Part, on_read: OnRead) -> Result<Digest> {
        let (input, range) = (&inputs.all[part.input], &part.range);
        let stored = Digesting::new(Reporting(input.open(range.clone())?, on_read));
        let (mut chunks, stream) =
            (Chunks::new(input, stored, range.clone()), Stream::of(input, "recordio"));
        let mut is_first = range.start == 0;
        let mut run = |range, chunk, records| {
            let segment = Segment::binary(&stream, std::mem::take(&mut is_first), range);
            Run { segment, chunk, records }
        };
        if range.is_empty() {
            self.runs.push(run(0..0, 0, 0..0));
        }
        let mut start = self.buffer.len();
        while let Some((offset, header)) = chunks.next(&mut self.buffer)? {
            let (mut rest, mut first) = (&self.buffer[start..], 0);
            // The count has no checksum, so the records must use up the chunk exactly.
            let miscount = || {
                let cause =
                    format!("the chunk does not hold the {} records of its header", header.records);
                damaged(input, offset, &cause)
            };
            for count in 1..=header.records {
                next_record(&mut rest).ok_or_else(miscount)?;
                let end = self.buffer.len() - rest.len();
                if end - start >= self.target || count == header.records {
                    self.runs.push(run(start..end, offset, first..count));
                    (start, first) = (end, count);
                }
            }
            if !rest.is_empty() {
                return Err(miscount());
            } else if start >= self.target {
                self.flush().map_err(|stop| damaged(input, offset, &stop.to_string()))?;
                start = 0;
            }
        }
        chunks.stored.finish_range(input, range)
    }

    /// Fails only to stop the reading, for a failure that is on record.
    pub fn flush(&mut self) -> io::Result<()> {
        let (source, next) = (self.source, Vec::with_capacity(self.target * 5 / 4));
        let buffer = Arc::new(std::mem::replace(&mut self.buffer, next));
        let (mut block, mut bytes) = (Vec::new(), 0);
        let mut runs = std::mem::take(&mut self.runs).into_iter().peekable();
        while let Some(run) = runs.next() {
            bytes += run.segment.range.len();
            block.push(run);
            if bytes >= self.target || runs.peek().is_none() {
                let (buffer, block) = (buffer.clone(), std::mem::take(&mut block));
                let parse = move |_: Reading| Ok(source.parse(&buffer, block));
                (self.emit)(Work::new(std::mem::take(&mut bytes), parse))?;
            }
        }
        Ok(())
    }
}
