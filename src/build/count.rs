//! Count: reads each piece once, counts its words, lines and rows, and spills the rows.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::plan::Piece;
use super::spill::{Extent, Spill};
use super::{Context, Stage};
use crate::cells::Cells;
use crate::input::{Block, Cutter, Digest, Part, PassedOver, Segment};
use crate::memory::{Backlog, Pool, lock};
use crate::source::{Reading, Tally};
use crate::vocab::Lexicon;
use crate::{OnError, Result};

/// With its words and ids, a block of this size stays near the processor.
const BLOCK_BYTES: u64 = 256 << 10;

/// What counting a lot of parts gave. After a failure it is incomplete, but whole up to the first one.
#[derive(Debug, Default)]
pub(super) struct CountedLot {
    /// With their numbers, in no order.
    pub blocks: Vec<(usize, Result<CountedBlock>)>,
    /// One for each part, or why the reading ended.
    pub parts: Vec<Result<(Digest, PassedOver)>>,
}

#[derive(Debug)]
pub(super) struct CountedBlock {
    pub bytes: usize,
    /// One for each of the source's columns.
    pub columns: Vec<Extent>,
    pub lines: Extent,
    pub segments: Vec<(Segment, Tally)>,
}

/// Lots are read in parallel, and so are the blocks of one lot. Returns those of each piece.
pub(super) fn count(
    context: &Context,
    pieces: &[Piece],
    lexicons: &[Lexicon],
    spill: &Spill,
) -> Vec<Vec<CountedLot>> {
    context.meter.start(Stage::Count, context.input_bytes());
    let counted = context.counted_splits();
    let lots = pieces.iter().flat_map(|piece| piece.lots().map(|lot| (lot, counted[piece.split])));
    let lots: Vec<_> = lots.collect();
    let counter = Counter {
        context,
        lots: &lots,
        lexicons,
        spill,
        buffers: Pool::default(),
        results: lots.iter().map(|_| Mutex::default()).collect(),
        backlog: Backlog::new(context.threads.current_num_threads(), 3),
        first_failure: AtomicUsize::new(usize::MAX),
    };
    let next = AtomicUsize::new(0);
    context.threads.scope(|scope| {
        for _ in 0..context.threads.current_num_threads() {
            scope.spawn(|scope| {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                for number in numbers.take_while(|&n| n < lots.len() && !counter.is_moot(n)) {
                    counter.read(number, scope);
                }
            });
        }
    });
    let mut results = counter.results.iter().map(|result| std::mem::take(&mut *lock(result)));
    pieces.iter().map(|piece| results.by_ref().take(piece.lots().count()).collect()).collect()
}

struct Counter<'a> {
    context: &'a Context<'a>,
    /// Each with whether its words are counted.
    lots: &'a [(&'a [Part], bool)],
    lexicons: &'a [Lexicon],
    spill: &'a Spill,
    buffers: Pool<Vec<u8>>,
    results: Vec<Mutex<CountedLot>>,
    backlog: Backlog,
    /// Earlier lots are read on, so that the error reported is the input's first on any number of
    /// threads, and its line is known.
    first_failure: AtomicUsize,
}

impl Counter<'_> {
    fn is_moot(&self, lot: usize) -> bool {
        self.first_failure.load(Relaxed) <= lot
    }

    fn read<'s>(&'s self, lot: usize, scope: &rayon::Scope<'s>) {
        let Context { options, source, inputs, unpacker, meter, .. } = self.context;
        let mut blocks = 0;
        let mut emit = |block: Block| {
            let number = blocks;
            blocks += 1;
            match is_huge(&block) {
                true => self.parse(lot, number, block),
                false => self.backlog.hand_over(scope, move || self.parse(lot, number, block)),
            }
            if self.is_moot(lot) {
                Err(io::Error::other("an earlier record failed"))
            } else {
                Ok(())
            }
        };
        // Shards end where blocks do, so small shards need small blocks.
        let target = (options.shard_bytes() / 4).clamp(1, BLOCK_BYTES) as usize;
        let mut cutter = Cutter::new(source.framing(), target, &self.buffers, &mut emit);
        let mut parts = Vec::new();
        for part in self.lots[lot].0 {
            parts.push(
                unpacker.read(&inputs[part.input], &part.range, &mut cutter, &|n| meter.advance(n)),
            );
            if parts.last().is_some_and(Result::is_err) {
                self.first_failure.fetch_min(lot, Relaxed);
                break;
            }
        }
        // `emit` fails only to stop the reading, for a failure that is on record.
        _ = cutter.finish();
        lock(&self.results[lot]).parts = parts;
    }

    fn parse(&self, lot: usize, number: usize, mut block: Block) {
        if self.context.options.lossy == Some(true) {
            block.replace_bad_bytes();
        }
        let (lexicons, counted) = (self.lexicons, self.lots[lot].1);
        let reading = Reading { lexicons, counted, order: (lot, number) };
        let batch = self.context.source.parse(&mut block, reading);
        let bytes = block.len();
        if !is_huge(&block) {
            self.buffers.put(std::mem::take(&mut block.buffer));
        }
        let result = batch.and_then(|batch| {
            Ok(CountedBlock {
                bytes,
                columns: batch
                    .columns
                    .iter()
                    .map(|cells| self.spill.put(cells))
                    .collect::<Result<_>>()?,
                lines: self
                    .spill
                    .put(&Cells::int32(batch.lines.into_iter().map(|line| line as i32)))?,
                segments: block.segments.into_iter().zip(batch.tallies).collect(),
            })
        });
        let skip = self.context.options.on_error == Some(OnError::Skip);
        let is_sound = |block: &CountedBlock| {
            skip || block.segments.iter().all(|(_, t)| t.rejected.is_empty())
        };
        if !result.as_ref().is_ok_and(is_sound) {
            self.first_failure.fetch_min(lot, Relaxed);
        }
        lock(&self.results[lot]).blocks.push((number, result));
    }
}

/// Whether a block has grown to hold a very long record. Its memory is neither queued nor kept.
fn is_huge(block: &Block) -> bool {
    block.buffer.len() as u64 > 32 * BLOCK_BYTES
}
