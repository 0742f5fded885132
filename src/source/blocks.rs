//! What the kinds that read text share: their files become blocks of whole records.

use std::ops::Range;

use super::{Batch, Emit, Inputs, Reading, Work, is_huge, until_failure};
use crate::Result;
use crate::input::{Block, Cutter, Digest, Framing, OnRead, Part, PassedOver};
use crate::memory::Pool;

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

    pub fn ranges(&self, inputs: Inputs, number: usize) -> Result<Vec<Range<u64>>> {
        inputs.unpacker.ranges(&inputs.all[number], self.framing, inputs.options.shard_bytes())
    }

    pub fn layout(&self, inputs: Inputs, number: usize) -> Result<Option<String>> {
        Ok(inputs
            .unpacker
            .seekable_stream(&inputs.all[number])?
            .map(|stream| format!("{:?}", stream.record_format)))
    }

    /// `parse` reads the records of a block, whose text it may overwrite.
    pub fn read<'s>(
        &'s self,
        inputs: Inputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
        parse: impl Fn(&mut Block, Reading) -> Result<Batch> + Copy + Send + 's,
    ) -> Vec<Result<(Digest, PassedOver)>> {
        let lossy = inputs.options.lossy == Some(true);
        let mut emit = |mut block: Block| {
            emit(Work::new(block.buffer.len(), move |reading| {
                if lossy {
                    block.replace_bad_bytes();
                }
                let batch = parse(&mut block, reading);
                if !is_huge(block.buffer.len()) {
                    self.buffers.put(block.buffer);
                }
                batch
            }))
        };
        let mut cutter = Cutter::new(self.framing, inputs.block_bytes(), &self.buffers, &mut emit);
        let results = until_failure(parts, |part| {
            inputs.unpacker.read(&inputs.all[part.input], &part.range, &mut cutter, on_read)
        });
        // `emit` fails only to stop the reading, for a failure that is on record.
        _ = cutter.finish();
        results
    }

    pub fn finish(&self) {
        self.buffers.drain();
    }
}
