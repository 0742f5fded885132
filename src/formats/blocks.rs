//! Splits streams of text into blocks of whole records, the unit of parallel work.
//!
//! The split points depend only on the bytes, never on threads or on how much each read returns.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use super::framing::Framing;
use crate::decode::{TextKind, UnpackedFile};
use crate::formats::Stream;
use crate::input::RecordError;
use crate::util::{MAX_RECORD, Pool, resize};

/// A run of records from one stream, or the records of several small streams.
#[derive(Debug, Default)]
pub(crate) struct Block {
    /// The text of all segments, followed by spare room.
    pub buffer: Vec<u8>,
    pub segments: Vec<Segment>,
}

/// The part of a [`Block`] that comes from one stream.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub stream: Arc<Stream>,
    /// The segment's text in the block's buffer: whole records, or nothing. Ends in LF, except for
    /// multi-line JSON.
    pub range: Range<usize>,
    /// Whether the segment begins at line 1 of its stream.
    pub starts_stream: bool,
    /// Why the stream cannot be read any further. A segment with an error has no text.
    pub error: Option<RecordError>,
    /// The number of invalid sequences that `--lossy` replaced.
    pub replaced: u32,
}

impl Segment {
    /// Creates a segment for a range of a binary file. The source keeps the bytes itself.
    pub fn binary(stream: &Arc<Stream>, starts_stream: bool, range: Range<usize>) -> Self {
        Self { stream: stream.clone(), range, starts_stream, error: None, replaced: 0 }
    }
}

impl Block {
    /// Returns the length of the text in bytes.
    pub fn len(&self) -> usize {
        self.segments.last().map_or(0, |segment| segment.range.end)
    }
}

/// Collects the text of streams into [`Block`]s, and emits each block when it is full.
pub(crate) struct BlockSplitter<'a> {
    /// The framing for plain text. JSON and CSV have their own.
    framing: Framing,
    /// The size at which a block is full. A block grows past this size to finish a record.
    target_size: usize,
    buffers: &'a Pool<Vec<u8>>,
    emit: &'a mut dyn FnMut(Block) -> io::Result<()>,
    block: Block,
    /// The bytes of text in the block, including those not yet in a segment.
    filled: usize,
}

impl<'a> BlockSplitter<'a> {
    /// Creates a splitter that passes each full block to `emit`. An error from `emit` stops the
    /// reading.
    pub fn new(
        framing: Framing,
        target_size: usize,
        buffers: &'a Pool<Vec<u8>>,
        emit: &'a mut dyn FnMut(Block) -> io::Result<()>,
    ) -> Self {
        let block = Block { buffer: buffers.take(), segments: Vec::new() };
        Self { framing, target_size, buffers, emit, block, filled: 0 }
    }

    /// Reads `text`, which has LF line ends, to its end. `starts_stream` is false if `text` is a
    /// later range of `stream`.
    pub fn feed(
        &mut self,
        stream: Stream,
        mut starts_stream: bool,
        text: &mut dyn Read,
    ) -> io::Result<()> {
        let framing = stream.record_format.framing(self.framing);
        let stream = Arc::new(stream);
        let mut searched = 0;
        loop {
            match self.fill(text) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => return self.fail_stream(&stream, starts_stream, error.downcast()?),
            }
            let start = self.block.len();
            let pending = &self.block.buffer[start..self.filled];
            // A stateful search restarts from the beginning, so repeat it only once a long record
            // has doubled.
            if framing.is_stateful() && pending.len() <= MAX_RECORD.min(2 * searched) {
                continue;
            }
            let boundary = framing.last_boundary(pending, searched);
            if boundary.is_none() && pending.len() > MAX_RECORD {
                return self.fail_stream(&stream, starts_stream, RecordError::TooLong);
            }
            if let Some(boundary) = boundary {
                self.push(&stream, start + boundary, std::mem::take(&mut starts_stream), None);
            }
            if !self.block.segments.is_empty() {
                self.flush()?;
            }
            searched = self.filled - self.block.len();
        }
        if self.filled > self.block.len() && self.block.buffer[self.filled - 1] != b'\n' {
            self.block.buffer[self.filled] = b'\n';
            self.filled += 1;
        }
        let error = stream
            .record_format
            .truncation_error(&self.block.buffer[self.block.len()..self.filled]);
        if starts_stream || self.filled > self.block.len() {
            self.push(&stream, self.filled, starts_stream, None);
        }
        if error.is_some() {
            self.push(&stream, self.filled, false, error);
        }
        if self.filled >= self.target_size { self.flush() } else { Ok(()) }
    }

    /// Drops the text that is not yet in a segment, emits `error` in its place, and fails.
    fn fail_stream(
        &mut self,
        stream: &Arc<Stream>,
        starts_stream: bool,
        error: RecordError,
    ) -> io::Result<()> {
        self.filled = self.block.len();
        self.push(stream, self.filled, starts_stream, Some(error));
        self.flush()?;
        Err(io::Error::other("the rest of the file cannot be read"))
    }

    /// Records that a whole stream cannot be read.
    pub fn reject(&mut self, stream: Stream, error: RecordError) {
        self.push(&Arc::new(stream), self.filled, true, Some(error));
    }

    pub fn finish(mut self) -> io::Result<()> {
        if !self.block.segments.is_empty() {
            self.flush()?;
        }
        self.buffers.put(self.block.buffer);
        Ok(())
    }

    /// Feeds a whole `file` as plain lines, whatever format it seems to have.
    pub fn feed_lines(&mut self, file: UnpackedFile) -> io::Result<()> {
        let stream = Stream::plain(file.origin.clone());
        match file.into_text(TextKind::List) {
            Ok((encoding, mut text)) => self.feed(Stream { encoding, ..stream }, true, &mut text),
            Err(error) => {
                self.reject(stream, error);
                Ok(())
            }
        }
    }

    /// Reads up to the next multiple of the target size. Returns false at the end of `text`, in
    /// which case the buffer has room for another byte.
    fn fill(&mut self, text: &mut dyn Read) -> io::Result<bool> {
        let goal = (self.filled / self.target_size + 1) * self.target_size;
        if self.block.buffer.len() < goal {
            // Reserve an eighth more once a record has outgrown the block.
            let buffer = &mut self.block.buffer;
            let len = goal + (goal - self.target_size) / 8;
            let reserved = buffer.try_reserve_exact(len - buffer.len());
            reserved.map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?;
            resize(buffer, len);
        }
        while self.filled < goal {
            let room = &mut self.block.buffer[self.filled..goal];
            match text.read(room) {
                Ok(0) => return Ok(false),
                Ok(n) => self.filled += n,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn push(
        &mut self,
        stream: &Arc<Stream>,
        end: usize,
        starts_stream: bool,
        error: Option<RecordError>,
    ) {
        let range = self.block.len()..end;
        let stream = stream.clone();
        self.block.segments.push(Segment { stream, range, starts_stream, error, replaced: 0 });
    }

    /// Emits the segments, and starts the next block with the text after them.
    fn flush(&mut self) -> io::Result<()> {
        let rest = &self.block.buffer[self.block.len()..self.filled];
        let mut buffer = self.buffers.take();
        buffer.resize(buffer.len().max(rest.len()), 0);
        buffer[..rest.len()].copy_from_slice(rest);
        self.filled = rest.len();
        (self.emit)(std::mem::replace(&mut self.block, Block { buffer, segments: Vec::new() }))
    }
}
