//! What the kinds that read text share: their files become blocks of whole records.

use std::ops::Range;

use shardc_reader::format::manifest::Column;

use super::{Batch, Emit, Inputs, Reading, Source, Unit, Work, is_huge, until_failure};
use crate::Result;
use crate::input::{Block, Cutter, Digest, Framing, OnRead, Part, PassedOver};
use crate::memory::Pool;
use crate::vocab::{Recipe, Vocabulary};

/// The methods that [`Source`] has too mean the same here.
pub(super) trait Textual: Send + Sync + 'static {
    fn columns(&self) -> Vec<Column>;

    fn tables(&self) -> Vec<(&'static str, &Recipe)>;

    fn framing(&self) -> Framing;

    /// Reads the records of a block, whose text it may overwrite.
    fn parse(&self, block: &mut Block, reading: Reading) -> Result<Batch>;

    fn finish(&self, _: &mut Vec<(&str, Vocabulary)>, _: &mut Vec<String>) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Blocks<T> {
    kind: T,
    buffers: Pool<Vec<u8>>,
}

impl<T: Textual> Blocks<T> {
    pub fn boxed(kind: T) -> Box<dyn Source> {
        Box::new(Self { kind, buffers: Pool::default() })
    }

    fn parse(&self, mut block: Block, lossy: bool, reading: Reading) -> Result<Batch> {
        if lossy {
            block.replace_bad_bytes();
        }
        let batch = self.kind.parse(&mut block, reading);
        if !is_huge(block.buffer.len()) {
            self.buffers.put(block.buffer);
        }
        batch
    }
}

impl<T: Textual> Source for Blocks<T> {
    fn columns(&self) -> Vec<Column> {
        self.kind.columns()
    }

    fn tables(&self) -> Vec<(&'static str, &Recipe)> {
        self.kind.tables()
    }

    fn unit(&self) -> Unit {
        Unit::Line
    }

    fn ranges(&self, inputs: Inputs, number: usize) -> Result<Vec<Range<u64>>> {
        let size = inputs.options.shard_bytes();
        inputs.unpacker.ranges(&inputs.all[number], self.kind.framing(), size)
    }

    fn read<'s>(
        &'s self,
        inputs: Inputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<Result<(Digest, PassedOver)>> {
        let lossy = inputs.options.lossy == Some(true);
        let mut emit = |block: Block| {
            emit(Work::new(block.buffer.len(), move |reading| self.parse(block, lossy, reading)))
        };
        let (framing, target) = (self.kind.framing(), inputs.block_bytes());
        let mut cutter = Cutter::new(framing, target, &self.buffers, &mut emit);
        let results = until_failure(parts, |part| {
            inputs.unpacker.read(&inputs.all[part.input], &part.range, &mut cutter, on_read)
        });
        // `emit` fails only to stop the reading, for a failure that is on record.
        _ = cutter.finish();
        results
    }

    fn finish<'s>(
        &'s self,
        tables: &mut Vec<(&'s str, Vocabulary)>,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        self.buffers.drain();
        self.kind.finish(tables, notes)
    }
}
