//! Splits text files into blocks of whole records, for every kind of source that reads text.

use super::{Emit, ParseContext, ParseJob, RowBatch, SourceInputs, is_huge, until_failure};
use crate::error::Result;
use crate::formats::{Block, BlockSplitter, Framing, Part};
use crate::input::OnRead;
use crate::sources::{InputRanges, PartResult};
use crate::util::Pool;

/// Implements [`Source::ranges`](super::Source::ranges) and [`Source::read`](super::Source::read)
/// for text.
pub(super) struct TextInput {
    /// Where the records of plain text end.
    framing: Framing,
    buffers: Pool<Vec<u8>>,
}

impl TextInput {
    pub fn new(framing: Framing) -> Self {
        Self { framing, buffers: Pool::default() }
    }

    pub fn ranges(&self, inputs: SourceInputs, index: usize) -> Result<InputRanges> {
        let input = &inputs.all[index];
        let ranges = inputs.input_reader.ranges(input, self.framing, inputs.config.shard_size)?;
        let stream =
            if ranges.len() > 1 { inputs.input_reader.seekable_stream(input)? } else { None };
        Ok(InputRanges {
            ranges,
            format_key: stream.map(|stream| format!("{:?}", stream.record_format)),
        })
    }

    /// Reads `parts`, and emits a job for each block that calls `parse`, which may overwrite its text.
    pub fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
        parse: impl Fn(&mut Block, ParseContext) -> Result<RowBatch> + Copy + Send + 's,
    ) -> Vec<PartResult> {
        let lossy = inputs.config.text.is_lossy;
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
        let results = until_failure(inputs, parts, |part| {
            inputs.input_reader.read(&inputs.all[part.input], &part.range, &mut splitter, on_read)
        });
        // `emit` fails only to stop the reading, after the cause is recorded.
        _ = splitter.finish();
        results
    }

    /// Frees the buffers, once all input is read.
    pub fn free_buffers(&self) {
        self.buffers.drain();
    }
}
