//! What the kinds that read text share: their files become blocks of whole records.

use std::ops::Range;

use super::{Emit, ParseContext, ParseJob, RowBatch, SourceInputs, is_huge, until_failure};
use crate::Result;
use crate::formats::{Block, BlockSplitter, Framing, Part};
use crate::input::{Digest, OnRead, SkippedFiles};
use crate::util::Pool;

/// Its methods do the work of those of [`Source`](super::Source) with the same names.
pub(super) struct Blocks {
    /// That of plain text.
    framing: Framing,
    buffers: Pool<Vec<u8>>,
}

impl Blocks {
    pub fn new(framing: Framing) -> Self {
        Self { framing, buffers: Pool::default() }
    }

    pub fn ranges(&self, inputs: SourceInputs, number: usize) -> Result<Vec<Range<u64>>> {
        inputs.input_reader.ranges(&inputs.all[number], self.framing, inputs.options.shard_bytes())
    }

    pub fn layout(&self, inputs: SourceInputs, number: usize) -> Result<Option<String>> {
        Ok(inputs
            .input_reader
            .seekable_stream(&inputs.all[number])?
            .map(|stream| format!("{:?}", stream.record_format)))
    }

    /// `parse` reads the records of a block, whose text it may overwrite.
    pub fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
        parse: impl Fn(&mut Block, ParseContext) -> Result<RowBatch> + Copy + Send + 's,
    ) -> Vec<Result<(Digest, SkippedFiles)>> {
        let lossy = inputs.options.lossy == Some(true);
        let mut emit = |mut block: Block| {
            emit(ParseJob::new(block.buffer.len(), move |parse_context| {
                if lossy {
                    block.replace_bad_bytes();
                }
                let batch = parse(&mut block, parse_context);
                if !is_huge(block.buffer.len()) {
                    self.buffers.put(block.buffer);
                }
                batch
            }))
        };
        let mut splitter =
            BlockSplitter::new(self.framing, inputs.block_bytes(), &self.buffers, &mut emit);
        let results = until_failure(parts, |part| {
            inputs.input_reader.read(&inputs.all[part.input], &part.range, &mut splitter, on_read)
        });
        // `emit` fails only to stop the reading, for a failure that is on record.
        _ = splitter.finish();
        results
    }

    pub fn finish(&self) {
        self.buffers.drain();
    }
}
