//! Count: reads each piece once, counts its words, lines and rows, and spills the rows.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::plan::Piece;
use super::spill::{Extent, Spill};
use super::{Context, Stage};
use crate::cells::Cells;
use crate::input::{Block, Cutter, Digest, PassedOver, Segment};
use crate::memory::{Pool, lock};
use crate::source::Tally;
use crate::vocab::Lexicon;
use crate::{OnError, Result};

/// With its words and ids, a block of this size stays near the processor.
const BLOCK_BYTES: u64 = 256 << 10;

/// What counting a piece gave. After a failure it is incomplete, but whole up to the first one.
#[derive(Debug, Default)]
pub(super) struct CountedPiece {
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

/// Pieces are read in parallel, and so are the blocks of one piece.
pub(super) fn count(
    context: &Context,
    pieces: &[Piece],
    lexicons: &[Lexicon],
    spill: &Spill,
) -> Vec<CountedPiece> {
    context.meter.start(Stage::Count, context.input_bytes());
    let counter = Counter {
        context,
        pieces,
        lexicons,
        spill,
        counted_splits: context.counted_splits(),
        buffers: Pool::default(),
        results: pieces.iter().map(|_| Mutex::default()).collect(),
        queued: AtomicUsize::new(0),
        first_failure: AtomicUsize::new(usize::MAX),
    };
    let next = AtomicUsize::new(0);
    context.threads.scope(|scope| {
        for _ in 0..context.threads.current_num_threads() {
            scope.spawn(|scope| {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                for number in numbers.take_while(|&n| n < pieces.len() && !counter.is_moot(n)) {
                    counter.read(number, scope);
                }
            });
        }
    });
    counter.results.iter().map(|result| std::mem::take(&mut *lock(result))).collect()
}

struct Counter<'a> {
    context: &'a Context<'a>,
    pieces: &'a [Piece],
    lexicons: &'a [Lexicon],
    spill: &'a Spill,
    counted_splits: Vec<bool>,
    buffers: Pool<Vec<u8>>,
    results: Vec<Mutex<CountedPiece>>,
    /// The blocks that wait for another thread.
    queued: AtomicUsize,
    /// Earlier pieces are read on, so that the error reported is the input's first on any number of
    /// threads, and its line is known.
    first_failure: AtomicUsize,
}

impl Counter<'_> {
    fn is_moot(&self, piece: usize) -> bool {
        self.first_failure.load(Relaxed) <= piece
    }

    fn read<'s>(&'s self, piece: usize, scope: &rayon::Scope<'s>) {
        let Context { options, source, inputs, unpacker, threads, meter } = self.context;
        let queue_limit = 3 * (threads.current_num_threads() - 1);
        let mut blocks = 0;
        let mut emit = |block: Block| {
            let number = blocks;
            blocks += 1;
            // When the others have enough to do, the reader works itself, which bounds memory.
            if !is_huge(&block) && self.queued.load(Relaxed) < queue_limit {
                self.queued.fetch_add(1, Relaxed);
                scope.spawn(move |_| {
                    self.queued.fetch_sub(1, Relaxed);
                    self.parse(piece, number, block);
                });
            } else {
                self.parse(piece, number, block);
            }
            if self.is_moot(piece) {
                Err(io::Error::other("an earlier record failed"))
            } else {
                Ok(())
            }
        };
        // Shards end where blocks do, so small shards need small blocks.
        let target = (options.shard_bytes() / 4).clamp(1, BLOCK_BYTES) as usize;
        let mut cutter = Cutter::new(source.framing(), target, &self.buffers, &mut emit);
        let mut parts = Vec::new();
        for part in &self.pieces[piece].parts {
            parts.push(
                unpacker.read(&inputs[part.input], &part.range, &mut cutter, &|n| meter.advance(n)),
            );
            if parts.last().is_some_and(Result::is_err) {
                self.first_failure.fetch_min(piece, Relaxed);
                break;
            }
        }
        // `emit` fails only to stop the reading, for a failure that is on record.
        _ = cutter.finish();
        lock(&self.results[piece]).parts = parts;
    }

    fn parse(&self, piece: usize, number: usize, mut block: Block) {
        let counted = self.counted_splits[self.pieces[piece].split];
        let batch = self.context.source.parse(&mut block, self.lexicons, counted);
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
            self.first_failure.fetch_min(piece, Relaxed);
        }
        lock(&self.results[piece]).blocks.push((number, result));
    }
}

/// Whether a block has grown to hold a very long record. Its memory is neither queued nor kept.
fn is_huge(block: &Block) -> bool {
    block.buffer.len() as u64 > 32 * BLOCK_BYTES
}
